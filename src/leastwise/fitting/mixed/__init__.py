"""Fits of a formula that has random effects or smooths. Start at `driver`."""
