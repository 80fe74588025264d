"""Random effects and smooths: a quadratic penalty whose weights the rows choose.

The coefficients are the effects of each grouping, then the penalised directions of the smooths,
then the free ones. With variances Ψ = Λ Λᵀ, in units of the dispersion, they are Λ u, and the
penalty is ‖u‖². So a variance of 0 is no special case.
"""
