"""How sure a fit is: covariances, the statistics of the whole, and tests."""
