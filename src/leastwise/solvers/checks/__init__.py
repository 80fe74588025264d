"""Whether the rows settle a single, finite minimum, and whether a solver has reached it."""
