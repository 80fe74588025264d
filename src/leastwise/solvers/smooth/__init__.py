"""Solvers for a smooth objective, which use all the rows in every step."""
