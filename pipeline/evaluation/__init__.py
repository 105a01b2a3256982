"""Splits, metrics, scores and ranks."""
