"""The inner loops, in C. `c/` has their source, and `calls` is the only way in."""
