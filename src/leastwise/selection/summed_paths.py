"""Every method's candidates for least squares, from the folds' cross-products and no more."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.dataset.tables import design_of
from leastwise.formula import FormulaDesign
from leastwise.matrix.doubledouble import Numbers, as_float64
from leastwise.results import Settings
from leastwise.running.stream import merge_all
from leastwise.selection.searches import SEARCHES, Subset
from leastwise.selection.strategy import Strategy
from leastwise.selection.subsets import SquaresCriterion, triangle_of
from leastwise.selection.sums import FoldSums, relations_of, with_intercepts
from leastwise.selection.trial import (
    Step,
    Trial,
    falling_strengths,
    require_rows_to_start,
    too_long_error,
)
from leastwise.solvers.direct import LeastSquares, solve_penalised
from leastwise.solvers.lasso.active_set import lasso_path
from leastwise.summaries import CrossProducts

_PENALTIES, _QUICK_PENALTIES = 100, 40
# Bounds make these many terms feasible at every size, given more rows than columns.
_BOUNDED_TERMS = 40
_BOUNDED_COLUMNS = 120
_UNBOUNDED_EFFORT = 2e10  # subsets × columns²
_LEAST_VARIANCE = float(np.finfo(float).tiny)


@dataclass(frozen=True, eq=False)
class _Fits:
    slopes: Floats  # columns × candidates
    df: Floats  # the effective number of slopes in each
    subsets: list[Subset] | None = None
    intercepts: Floats | None = None  # where they are not simply the best for those slopes

    def relations(self, products: CrossProducts, intercept: bool) -> tuple[Floats, Numbers]:
        origin, relations = relations_of(products, intercept, self.slopes)
        if self.intercepts is not None:
            best = with_intercepts(products, intercept, self.slopes)[:, 0]
            relations = relations + np.outer(np.eye(1, len(origin)), best - self.intercepts)
        return origin, relations


def summed_trial(strategy: Strategy, settings: Settings, sums: FoldSums) -> Trial:
    design = design_of(sums.data)
    whole = sums.whole().select(design.keys)
    rows = sums.study.fewest_rows
    require_rows_to_start(strategy, design, rows)
    method = _Method(
        strategy, settings, sums, largest_subset(strategy, len(design.coded), design.width, rows)
    )
    if strategy.is_penalty and strategy.alphas is None:
        method = replace(method, strategy=replace(strategy, alphas=method.penalties(whole, design)))
    fits = method.fits(whole, design)
    squares = sums.squared_errors(whole, *fits.relations(whole, design.intercept))
    steps = [method.step(fits, place, one, whole, design) for place, one in enumerate(squares)]
    if not strategy.is_penalty and not design.intercept:
        steps = steps[1:]
    by_fold, coefs = [], dict[int | None, Floats]()
    for split in sums.splits() if sums.study.tested else ():
        # The whole method is run again. Fewer rows may have fewer components.
        with sums.study.naming_fold(split.fold):
            own = method.fits(split.training, split.design)
        places = np.arange(len(squares) - len(steps), len(squares))
        slopes = own.slopes[:, np.minimum(places, own.slopes.shape[1] - 1)]
        relations = replace(own, slopes=slopes).relations(split.training, split.design.intercept)
        by_fold.append(sums.errors(split, *relations))
        if strategy.is_quick:
            coefs[split.fold] = with_intercepts(split.training, design.intercept, slopes)
    if strategy.is_quick:
        coefs[None] = with_intercepts(whole, design.intercept, fits.slopes)
    return Trial(steps, whole.column_spreads, merge_all(by_fold) if by_fold else None, coefs)


def largest_subset(strategy: Strategy, terms: int, width: int, rows: int) -> int:
    """The size at which a search stops. Refuses an exact one that could not finish."""
    largest = strategy.largest(terms, rows, is_quick=True)
    is_bounded = terms <= _BOUNDED_TERMS and width <= min(_BOUNDED_COLUMNS, rows - 2)
    if strategy.method != "best" or is_bounded:
        return largest
    subsets = math.comb(terms, min(largest, terms // 2))
    if subsets * width**2 > _UNBOUNDED_EFFORT:
        raise too_long_error(
            strategy, terms, f"there are some 10^{math.log10(subsets):.0f} subsets to rule out"
        )
    return largest


@dataclass(frozen=True, eq=False)
class _Method:
    strategy: Strategy
    settings: Settings
    sums: FoldSums
    largest: int

    def fits(self, products: CrossProducts, design: FormulaDesign) -> _Fits:
        if self.strategy.is_subset:
            columns = [term.columns for term in design.terms]
            penalty_per_df = self.strategy.penalty_per_df(products.rows)
            criterion = SquaresCriterion(
                self._least_squares(products, design), columns, penalty_per_df
            )
            subsets = SEARCHES[self.strategy.method](criterion, self.largest)
            slopes, ranks = criterion.slopes(subsets)
            return _Fits(slopes, ranks.astype(np.float64), subsets)
        if self.settings.constraints is not None:
            return self._constrained(products, design)
        if self.settings.penalty.has_l1:
            return self._lasso(products, design)
        return self._ridge_or_components(products, design)

    def step(
        self,
        fits: _Fits,
        place: int,
        squares: float,
        products: CrossProducts,
        design: FormulaDesign,
    ) -> Step:
        slopes, alphas, rows = fits.slopes[:, place], self.strategy.alphas, products.rows
        at, variance = np.flatnonzero(slopes), max(squares / rows, _LEAST_VARIANCE)
        return Step(
            at,
            slopes[at],
            squares / products.weight,
            rows * (math.log(2 * math.pi * variance) + 1) - products.log_weights,
            fits.df[place] + (2 if design.intercept else 1),  # the variance counts too
            place if alphas is None else len(at),
            None if alphas is None else float(alphas[place]),
            None if fits.subsets is None else fits.subsets[place],
            squares / products.weight,
        )

    def penalties(self, products: CrossProducts, design: FormulaDesign) -> Floats:
        """From where the slopes vanish, or for ridge nearly so, to where little is shrunk."""
        gram, moments = self._moments(products, design)
        variances = gram.diagonal()[gram.diagonal() > 0]
        evenness = variances.min() / variances.max() if len(variances) else 1.0
        count = _QUICK_PENALTIES if self.strategy.is_quick else _PENALTIES
        if not self.settings.penalty.has_l1:
            return falling_strengths(1e3 * variances.max(initial=0.0), 1e-9 * evenness, count)
        few = 1e-3 if self.strategy.is_quick else 1e-2  # where the columns outnumber the rows
        share = 1e-4 * math.sqrt(evenness) if products.rows > design.width else few
        return falling_strengths(np.abs(moments).max() / self.settings.penalty.l1, share, count)

    def _constrained(self, products: CrossProducts, design: FormulaDesign) -> _Fits:
        assert self.strategy.alphas is not None
        penalty, scaled = self.settings.penalty_for(design), self.settings.scaled_columns(design)
        path = (
            solve_penalised(products, design.intercept, strength * penalty, scaled).coef
            for strength in self.strategy.alphas.tolist()
        )
        coef = np.nan_to_num(np.column_stack(list(path)))
        df = np.count_nonzero(coef[1:], axis=0).astype(np.float64)
        return _Fits(coef[1:], df, intercepts=coef[0])

    def _lasso(self, products: CrossProducts, design: FormulaDesign) -> _Fits:
        assert self.strategy.alphas is not None
        penalty = self.settings.penalty
        penalties = [strength * penalty for strength in self.strategy.alphas.tolist()]
        gram, moments = self._moments(products, design)
        path = lasso_path(gram, moments, penalties)
        df = np.count_nonzero(path, axis=1).astype(np.float64)
        if not penalty.is_lasso and self.strategy.criterion != "cv":
            # The trace of the ridge's hat matrix on the columns in use.
            for place, used in enumerate(path != 0):
                values = np.maximum(np.linalg.eigvalsh(gram[used][:, used]), 0.0)
                df[place] = np.sum(values / (values + penalties[place].ridge))
        return _Fits((path / products.scales(self.settings.scaled_columns(design))).T, df)

    def _ridge_or_components(self, products: CrossProducts, design: FormulaDesign) -> _Fits:
        """b = Σ fₖ vₖ (vₖ·m) / λₖ over the principal axes vₖ of the columns.

        Ridge has fₖ = λₖ / (λₖ + ridge); regression on components has 1 for the first few, then 0.
        """
        alphas, scales = self.strategy.alphas, products.scales(self.settings.scaled_columns(design))
        if alphas is not None and self.settings.standardize:
            gram, moments = self._moments(products, design)
            values, axes = np.linalg.eigh(gram)
            values, projections = np.maximum(values, 0.0), moments @ axes
        else:  # small eigenvalues matter here, and only the factor has them right
            solution = self._least_squares(products, design)
            triangle = triangle_of(solution)[solution.factor.kept[1:]] / math.sqrt(products.weight)
            left, roots, right = np.linalg.svd(triangle[:, :-1] / scales, full_matrices=False)
            values, axes, projections = roots**2, right.T, roots * (triangle[:, -1] @ left)
        if self.strategy.method == "pls":
            slopes = axes @ _partial_least_squares(np.sqrt(values), projections)
            return _Fits(slopes / scales[:, None], np.arange(len(values) + 1.0))
        if alphas is None:
            inverses = np.triu(np.ones((len(values), len(values) + 1)), 1) / values[:, None]
        else:
            inverses = 1 / (values[:, None] + alphas * self.settings.penalty.ridge)
        return _Fits(axes @ (inverses * projections[:, None]) / scales[:, None], values @ inverses)

    def _least_squares(self, products: CrossProducts, design: FormulaDesign) -> LeastSquares:
        solution = LeastSquares.solve(products, design.intercept)
        self.sums.require_precision(solution)
        return solution

    def _moments(self, products: CrossProducts, design: FormulaDesign) -> tuple[Floats, Floats]:
        """The mean products of the scaled columns with each other, and with the response."""
        shrink = np.append(1 / products.scales(self.settings.scaled_columns(design)), 1.0)
        if design.intercept:
            shrink[products.spreads[1:] == 0] = 0.0
        moved = (
            products.centred() if design.intercept else products.with_origin(0 * products.origin)
        )
        mean_products = as_float64(moved.sums)[1:, 1:] * shrink * shrink[:, None] / products.weight
        return mean_products[:-1, :-1], mean_products[:-1, -1]


def _partial_least_squares(roots: Floats, projections: Floats) -> Floats:
    """The slopes on 0, 1, 2, ... components, along the principal axes, where X is diag(roots).

    A component is X Xᵀ r, for the residuals r so far, less its fit on the earlier components.
    """
    count, residuals = len(roots), projections / roots
    components, fitted = np.zeros((count, count)), np.zeros((count + 1, count))
    spent = np.finfo(float).eps * np.linalg.norm(residuals)
    for k in range(count):
        component = (roots / roots.max()) ** 2 * residuals
        for _ in range(2):  # once leaves them far from orthogonal
            component -= (components[:k] @ component) @ components[:k]
        if np.linalg.norm(residuals) <= spent or not component.any():
            fitted[k + 1 :] = fitted[k]  # this is least squares already
            break
        components[k] = component / np.linalg.norm(component)
        step = components[k] * (components[k] @ residuals)
        residuals, fitted[k + 1] = residuals - step, fitted[k] + step
    return (fitted / roots).T
