"""Commands that choose settings."""
