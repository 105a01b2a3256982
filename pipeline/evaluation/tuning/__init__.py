"""Searches a model's settings with Optuna, and judges the result on weeks that the search never saw."""

import warnings

# In a notebook, Optuna asks for a progress widget that is never shown here.
warnings.filterwarnings("ignore", "IProgress not found")
