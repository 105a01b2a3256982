"""PolicyLab's county model: R by the renewal equation, and a mixed-effects regression that projects it."""
