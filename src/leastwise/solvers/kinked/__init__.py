"""Solvers for a loss of two straight pieces, whose minimum lies on a corner."""
