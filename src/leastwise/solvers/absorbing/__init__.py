"""Fitting the effects of categories that have too many levels for a column each.

Rows are dealt into `buckets` that hold whole levels of the largest category, whose effects are
then means. `projection` finds the others' by conjugate gradients, a pass for each step. `panel`
knows which levels are left and how they connect, and `null_space` what the rows do not settle.
`squares` fits least squares by one projection; under other losses, each step of Newton's method on
the `objective` is one.
"""
