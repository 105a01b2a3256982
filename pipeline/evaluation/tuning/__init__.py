"""Searches a model's settings with Optuna, and judges the result on weeks that the search never saw."""
