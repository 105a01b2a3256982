"""Commands that look into an outbreak and a model's misses."""
