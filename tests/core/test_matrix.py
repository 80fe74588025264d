"""Every way to store a matrix gives the products of the plain array."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from leastwise.matrix import Matrix
from leastwise.matrix.blocks import Codes, Sparse

RANDOM = np.random.default_rng(0)
NUMBERS, LEVELS = RANDOM.normal(size=(50, 2)), RANDOM.integers(0, 4, (50, 2))
# Columns: a number, three dummies, three more, a number.
DUMMIES = np.zeros((50, 8))
DUMMIES[:, 1:7] = np.hstack([np.eye(4)[levels][:, 1:] for levels in LEVELS.T])
FULL = DUMMIES + NUMBERS @ np.eye(8)[[0, 7]]
CODES = np.where(LEVELS > 0, LEVELS + np.array([1, 4]), 0).astype(np.int32)
BLOCKS = [Sparse(sparse.csr_array(DUMMIES)), Codes(CODES, 8)]


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("rows", [slice(None), slice(7, 30), np.array([4, 2, 9]), slice(0, 0)])
@pytest.mark.parametrize("outputs", [(), (3,)])
def test_products(block, rows, outputs):
    matrix, plain = Matrix(NUMBERS, np.array([0, 7]), block)[rows], FULL[rows]
    assert (matrix.to_numpy() == plain).all()
    plain = np.insert(plain, 0, 1.0, axis=1)
    coef, values = (RANDOM.normal(size=(size, *outputs)) for size in plain.shape[::-1])
    assert_allclose(matrix.matvec(coef), plain @ coef)
    assert_allclose(matrix.rmatvec(values), plain.T @ values, atol=1e-13)
