"""Fits under linear constraints."""
