"""Sums over rows that merge: the summary of two batches is the sum of their summaries."""
