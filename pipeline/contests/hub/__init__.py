"""Forecast hubs in the hubverse layout."""
