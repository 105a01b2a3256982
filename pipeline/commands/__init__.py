"""An import path that the first release's notebooks show."""
