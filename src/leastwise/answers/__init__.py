"""What a fit says beyond its coefficients: tests, effects, comparisons and robustness."""
