"""Solvers for an L1 penalty."""
