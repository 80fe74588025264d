"""Fitting the effects of categories that have too many levels for a column each.

Rows are dealt into `buckets` that hold whole levels of the largest category, whose effects are
then means. `projection` finds the others' by conjugate gradients, a pass for each step. `panel`
knows which levels are left and how they connect, and `freedom` what the rows do not settle.
`poisson` repeats the projection.
"""
