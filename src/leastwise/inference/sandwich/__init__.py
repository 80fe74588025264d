"""The covariance of an estimate, from its bread and one of several meats.

With W Wᵀ the inverse Hessian and gᵢ the gradient of row i (or of cluster i), V = W M Wᵀ where
M = Σ (Wᵀgᵢ)(Wᵀgᵢ)ᵀ. M is near a multiple of the identity however ill-conditioned the columns are.
"""

from __future__ import annotations

from leastwise.inference.sandwich.clustered import Clustered
from leastwise.inference.sandwich.jackknife import Jackknife
from leastwise.inference.sandwich.meat import LEVERAGE_OF_ONE, Counts, Meat, Sandwich
from leastwise.inference.sandwich.newey_west import NeweyWest
from leastwise.inference.sandwich.robust import Robust

__all__ = ["LEVERAGE_OF_ONE", "SANDWICHES", "Clustered", "Counts", "Meat", "Sandwich"]

# By the value of `cov`. The classical meat is the identity times a dispersion, and needs no rows.
SANDWICHES: dict[str, Sandwich | None] = {
    "classical": None,
    "quasi": None,
    **{f"hc{number}": Robust(number) for number in range(4)},
    "jackknife": Jackknife(),
    "newey-west": NeweyWest(),
}
