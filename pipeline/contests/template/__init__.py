"""Contests that hand out training data and a file to fill in, as Kaggle, Zindi and DrivenData do."""
