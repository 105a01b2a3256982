"""From a median to a distribution: the nowcast, the quantiles of each region and date, and joint paths."""
