"""Honest test errors, and choosing terms and penalties by them.

`folds` says which rows are held out together, and a `Study` is data that has been dealt so.
Least squares then works from a summary of each fold (`sums`); all else is refitted (`refits`).
"""
