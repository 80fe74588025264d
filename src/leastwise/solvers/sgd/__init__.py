"""Stochastic gradient descent: its loop, its order of rows, its steps and its saved state."""
