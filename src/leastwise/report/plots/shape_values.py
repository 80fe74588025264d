"""What each input, or pair of inputs, adds to a score, on a grid: the numbers behind `shapes`."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Ints, Mask
from leastwise.diagnostics.sample import Sample
from leastwise.errors import UsageError, listed, nearest, quoted
from leastwise.formula import FormulaDesign
from leastwise.formula.language.syntax import Name
from leastwise.formula.new_levels import unseen_rows
from leastwise.formula.values.factors import Factor
from leastwise.inference.distributions import critical_value
from leastwise.matrix import Matrix
from leastwise.report.plots.canvas import COLOURS
from leastwise.report.plots.inputs import Inputs, commonest_levels
from leastwise.report.plots.variables import Variable, variables_of
from leastwise.responses.base import spread_out
from leastwise.results.contributions import Contributions, Parts
from leastwise.sources import Chunk, Kind

_CURVE_POINTS, _SURFACE_POINTS, _BINS = 160, 56, 24
_FEW_VALUES = 12  # a number with no more is drawn at those alone
_GRID_LEVELS = 16
_TAIL = 0.005  # the share of the rows, at each end, that an axis may leave out
_CELLS_RANKED_ON = 2**22
_LONGITUDE, _LATITUDE = {"longitude", "long", "lon", "lng"}, {"latitude", "lat"}


@dataclass(frozen=True, eq=False)
class Ruler:
    """One axis of a grid."""

    variable: Variable
    points: pl.Series
    of_rows: pl.Series  # the variable in the sample
    is_category: bool = False
    is_continuous: bool = False  # so that any point can be made up; others are found in the rows
    is_log: bool = False
    is_cut: bool = False  # whether some rows lie beyond the points, or in other levels

    def __len__(self) -> int:
        return len(self.points)

    def scaled(self, values: pl.Series) -> Floats:
        """From 0 at the first point to 1 at the last."""
        numbers = np.r_[self.points[0], self.points[-1], values.to_numpy()].astype(np.float64)
        with np.errstate(divide="ignore", invalid="ignore"):
            numbers = np.log(numbers) if self.is_log else numbers
            return np.asarray((numbers[2:] - numbers[0]) / (numbers[1] - numbers[0] or 1.0))

    @cached_property
    def places(self) -> Ints:
        """Of each row among the points, or −1."""
        places = {point: place for place, point in enumerate(self.points)}
        return np.array([places.get(value, -1) for value in self.of_rows], dtype=np.intp)


@dataclass(frozen=True, eq=False)
class Shape:
    """Tables are layers × the second ruler × the first, and NaN where there are no rows."""

    title: str
    rulers: list[Ruler]
    layers: list[str]  # the classes, if each has its own; otherwise one empty name
    values: Floats
    margins: Floats | None  # the half-widths of 95% intervals
    at_gap: Floats | None = None  # by layer, where the input is missing and filled
    has_cells: bool = False  # whose effects jump from one to the next
    is_map: bool = False  # of longitude and latitude, with what each adds alone


@dataclass(frozen=True)
class Panel:
    part: int
    score: int | None  # None for those of all the classes
    importance: Floats  # by layer: the sd of what it adds in the sample


@dataclass(frozen=True, eq=False)
class Shapes(Contributions):
    """Contributions in finer parts: the hour of a date is apart from its trend."""

    sample: Sample

    @cached_property
    def _reads(self) -> list[tuple[Variable, ...]]:
        """Of each term, of the offsets and of each set of effects. Words have no variables."""
        design, rows = self.fit.design, self.sample.inputs
        if not isinstance(design, FormulaDesign):
            return [*((Variable(name, name),) for name in design.names), ()]
        factors = [term.factors for term in design.coded] + [design.offsets]
        factors += [one.factors for one in design.absorbed]
        factors += [(*one.category.factors, *one.factors) for one in design.groupings]
        return [
            () if any(one.is_wide for one in own) else variables_of(own, design, rows)
            for own in factors
        ]

    @cached_property
    def parts(self) -> Parts:
        names = [[one.name for one in own] for own in self._reads]
        terms = len(self.fit.design.terms)
        return Parts.by_inputs(self.fit.design, names[:terms], names[terms], names[terms + 1 :])

    def variables(self, part: int) -> list[Variable]:
        known = {one.name: one for own in self._reads for one in own}
        return [known[name] for name in self.parts.inputs[part]]

    @cached_property
    def panels(self) -> list[Panel]:
        """From the most important."""
        size = len(self.sample) * self.count * len(self.parts)
        sample = self.sample[np.arange(0, len(self.sample), size // _CELLS_RANKED_ON + 1)]
        table = self._evaluate(sample.inputs)[0]
        is_finite = np.isfinite(table).all(axis=(0, 2))
        table, weights = table[:, is_finite], sample.figures["weight"][is_finite]
        table = table - np.average(table, axis=1, weights=weights)[:, None]
        panels = []
        for score in [None] if self.are_of_classes else range(self.count):
            mixed = np.tensordot(self._mixing(score), table, 1)
            spreads = np.sqrt(np.average(mixed**2, axis=1, weights=weights))
            panels += [Panel(part, score, spreads[:, part]) for part in self.parts_of(score or 0)]
        return sorted(panels, key=lambda one: -float(np.linalg.norm(one.importance)))

    def can_draw(self, panel: Panel) -> bool:
        return 1 <= len(self.parts.inputs[panel.part]) <= 2

    def was_learned(self, panel: Panel) -> bool:
        """Whether it is a curve or a pair of a model that `learn` shaped."""
        design = self.fit.design
        if not self.fit.has_learned_terms or not isinstance(design, FormulaDesign):
            return False
        both = zip(self.parts.of_terms, design.coded, strict=True)
        factors = (one for part, term in both if part == panel.part for one in term.factors)
        return len(self.parts.inputs[panel.part]) > 1 or any(one.smooth for one in factors)

    def is_of_groups(self, panel: Panel) -> bool:
        """Whether it has nothing but the effects of a grouping."""
        is_own = panel.part in self.parts.of_effects and panel.part not in self.parts.of_terms
        return is_own and bool(self.fit.design.groupings)

    def named(self, name: str) -> list[Panel]:
        """Those of a term, a variable, an input, or a pair written `a:b`."""
        design, known = self.fit.design, dict[str, list[Panel]]()
        terms: list[tuple[str, ...]] = [(one.name, one.spelling) for one in design.terms]
        terms += [(one.name, *(it.spelling for it in one.terms)) for one in design.groupings]
        parts = self.parts.of_terms + (self.parts.of_effects if design.groupings else [])
        for panel in self.panels:
            variables = self.variables(panel.part)
            names = [
                it for own, at in zip(terms, parts, strict=True) if at == panel.part for it in own
            ]
            for own in variables, variables[::-1]:
                names += [":".join(one.name for one in own)]
                names += [":".join(dict.fromkeys(one.input for one in own))]
            if panel.score is not None:
                names += [self.name(panel.score, one) for one in names]
            for one in dict.fromkeys(names):
                known.setdefault(one, []).append(panel)
        by_spelling = {"".join(key.split()): own for key, own in known.items()}
        found = known.get(name) or by_spelling.get("".join(name.split()))
        # An input that has no shape of its own stands for its pairs.
        found = found or [
            one for one in self.panels if name in (it.input for it in self.variables(one.part))
        ]
        if not found:
            raise UsageError(
                f"the model has no term or input {quoted(name)}.\n{nearest(name, known)}"
            )
        if not (drawn := list(filter(self.can_draw, found))):
            inputs = self.parts.inputs[found[0].part]
            what = f"reads {listed(inputs)}" if inputs else "has words, hashes or sparse columns"
            raise UsageError(
                f"{quoted(name)} {what}, and a shape is of one or two numbers or categories.\n"
                "Read what it adds to each row in `contributions`."
            )
        return drawn

    def shape(self, panel: Panel) -> Shape:
        variables, has_cells = self.variables(panel.part), panel.part in self.parts.of_effects
        on_map = _as_on_map(variables) if self.was_learned(panel) else None
        points = _CURVE_POINTS if has_cells or on_map else _SURFACE_POINTS
        rulers = self._rulers(on_map or variables, points)
        is_map = on_map is not None and all(one.is_continuous for one in rulers)
        rows, is_made = self._grid(rulers)
        values, margins = (self._of_place(rows, panel), None) if is_map else self._at(rows, panel)
        size = len(values), -1, len(rulers[0])
        values = spread_out(values.T, is_made, np.nan).T.reshape(size)
        if margins is not None:
            margins = spread_out(margins.T, is_made, np.nan).T.reshape(size)
        title = " × ".join(one.variable.name for one in rulers)
        if panel.score is not None:
            title = self.name(panel.score, title)
        labels = list(map(str, self.fit.response.labels)) if panel.score is None else [""]
        at_gap, first = None, rulers[0]
        if len(rulers) == 1 and not first.is_category and first.of_rows.null_count():
            at_gap = self._at(self.sample.inputs.filter(first.of_rows.is_null()).head(1), panel)[0]
        return Shape(title, rulers, labels, values, margins, at_gap, has_cells, is_map)

    # Values

    def _mixing(self, score: int | None) -> Floats:
        """Layers × scores."""
        identity = np.eye(self.count)
        return self.comparable(identity[:, :, None])[..., 0] if score is None else identity[[score]]

    def _evaluate(self, rows: pl.DataFrame) -> tuple[Floats, Matrix]:
        chunk = Chunk(rows, "the picture's grid", 0, 0)
        x = self.fit.design.matrix(chunk)
        return self.uncentred_at(x, chunk) - self.centres[:, None], x

    def _at(self, rows: pl.DataFrame, panel: Panel) -> tuple[Floats, Floats | None]:
        """Layers × rows."""
        (table, x), mixing = self._evaluate(rows), self._mixing(panel.score)
        return mixing @ table[:, :, panel.part], self._margins(x, panel.part, mixing)

    def _of_place(self, rows: pl.DataFrame, panel: Panel) -> Floats:
        """The pair with its two inputs. Where the rows lie aslant, those largely cancel."""
        pair = set(self.parts.inputs[panel.part])
        own = [part for part, names in enumerate(self.parts.inputs) if names and {*names} <= pair]
        total = self._evaluate(rows)[0][:, :, own].sum(axis=2)
        return np.asarray(self._mixing(panel.score) @ total)

    def _margins(self, x: Matrix, part: int, mixing: Floats) -> Floats | None:
        """t ‖(x − m) F‖ over the part's columns, whose means are m and covariance F Fᵀ."""
        fit, covariance, parts = self.fit, self.fit.covariance, self.parts
        columns = np.flatnonzero(parts.of_columns == part)
        if covariance is None or fit.means is None or part in parts.of_effects or not len(columns):
            return None
        at = (1 + columns + fit.coef.shape[1] * np.arange(self.count)[:, None]).ravel()
        if covariance.unknown is not None and covariance.unknown[at].any():
            return None
        centred, margins = x.take(columns).to_numpy() - fit.means.columns[columns], []
        factors = covariance.factor[at].reshape(self.count, len(columns), -1)
        for weights in mixing:
            df: Floats | float = covariance.df
            if not covariance.has_one_df:
                df = covariance.df_of(np.kron(weights, centred) @ fit.unit_contrasts(at))
            errors = np.linalg.norm(centred @ np.tensordot(weights, factors, 1), axis=1)
            margins.append(errors * critical_value(df, 0.95))
        return np.array(margins)

    # Grids

    @cached_property
    def _categories(self) -> set[str]:
        """The variables that have levels. A weekday stays in its order, as a number does."""
        design = self.fit.design
        keyed: list[Factor] = design.keyed_factors
        return {
            *design.category_inputs,
            *(it.node.name for it in keyed if isinstance(it.node, Name)),
        }

    def _rulers(self, variables: list[Variable], surface_points: int) -> list[Ruler]:
        """Of a pair, the one with more points comes first, and a category last."""
        is_tied = len({one.input for one in variables}) < len(variables)
        rulers = [self._ruler(one, _CURVE_POINTS, is_tied) for one in variables]
        if len(rulers) == 1:
            return rulers
        if rulers[0].is_category != rulers[1].is_category:
            rulers.sort(key=lambda one: one.is_category)
        elif not all(one.is_continuous for one in rulers):
            rulers.sort(key=len, reverse=True)
        first, second = rulers
        if first.is_category:
            return [_commonest(one, _GRID_LEVELS) for one in rulers]
        if second.is_category or len(second) <= len(COLOURS):
            return [first, _commonest(second, len(COLOURS))]
        return [self._ruler(one.variable, surface_points, is_tied) for one in rulers]

    def _ruler(self, variable: Variable, count: int, is_tied: bool) -> Ruler:
        """Variables that are `tied` to one column cannot be set apart, so they come from rows."""
        values = variable.values(self.fit.design, self.sample.inputs)
        if variable.name in self._categories:
            return Ruler(variable, values.unique().sort(nulls_last=True), values, is_category=True)
        distinct = values.drop_nulls().unique().sort()
        if variable.part is not None or len(distinct) <= _FEW_VALUES:
            return Ruler(variable, distinct, values)
        numbers = values.drop_nulls().to_numpy()
        low, high, is_log = 0.0, variable.period or 0.0, False
        if variable.period is None:
            is_date = self.fit.design.kind(variable.input) is Kind.DATE
            low, high, is_log = _reach(numbers, may_be_log=not (is_date or is_tied))
        elif self.fit.has_learned_terms and variable.is_time_of_year:
            low, high = 0.5, high - 1  # a season jumps at the new year, which leap days move
        if is_tied:
            width = (high - low) / _BINS
            middles = low + width * (((values - low) // width).clip(0, _BINS - 1) + 0.5)
            return Ruler(variable, middles.drop_nulls().unique().sort(), middles)
        points = pl.Series((np.geomspace if is_log else np.linspace)(low, high, count))
        is_cut = bool(low > numbers.min() or high < numbers.max())
        return Ruler(variable, points, values, is_continuous=True, is_log=is_log, is_cut=is_cut)

    def _grid(self, rulers: list[Ruler]) -> tuple[pl.DataFrame, Mask]:
        """A row for each point that is near real ones, and which those are. It is a real row of
        the point's levels, with its numbers changed: what the other inputs hold adds nothing."""
        rows, design = self.sample.inputs, self.fit.design
        places = np.indices([len(one) for one in rulers[::-1]]).reshape(len(rulers), -1)[::-1]
        of_points, of_rows = np.zeros(places.shape[1], np.intp), np.zeros(len(rows), np.intp)
        is_usable = np.ones(len(rows), dtype=np.bool_)
        for ruler, own in zip(rulers, places, strict=True):
            if not ruler.is_continuous:
                of_points = of_points * len(ruler) + own
                of_rows = of_rows * len(ruler) + ruler.places
                is_usable &= ruler.places >= 0
        firsts = np.full(of_points.max(initial=0) + 1, -1)
        usable = np.flatnonzero(is_usable)[::-1]
        firsts[of_rows[usable]] = usable
        is_made = firsts[of_points] >= 0
        if len(rulers) == 2 and any(one.is_continuous for one in rulers):
            is_made &= _is_near_rows(rulers, places)
        grid = rows[firsts[of_points[is_made]]]
        for ruler, own in zip(rulers, places, strict=True):
            if ruler.is_continuous:
                near = float(np.median(design.numbers(rows[ruler.variable.input])))
                points = ruler.points.to_numpy()[own[is_made]]
                grid = grid.with_columns(ruler.variable.cells(points, near))
        # A number may give a level that the fit never saw, as in C(round(x)).
        is_known = ~unseen_rows(Inputs(self.fit).of_groups(()).fit.design, Chunk(grid, "", 0, 0))
        is_made[is_made] = is_known
        return grid.filter(is_known), is_made


def _as_on_map(variables: list[Variable]) -> list[Variable] | None:
    """Longitude and then latitude, if their names say that this is what they are."""
    words = [
        {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", one.name)} for one in variables
    ]
    if len(variables) == 2:
        for across, up in (0, 1), (1, 0):
            if words[across] & _LONGITUDE and words[up] & _LATITUDE:
                return [variables[across], variables[up]]
    return None


def _commonest(ruler: Ruler, most: int) -> Ruler:
    if len(ruler) <= most:
        return ruler
    points = commonest_levels(ruler.of_rows, most).sort(nulls_last=True)
    return replace(ruler, points=points, is_cut=True)


def _reach(numbers: Floats, may_be_log: bool) -> tuple[float, float, bool]:
    """The ends of an axis, without far rows that would squash the rest; and if it is of logs."""
    least, low, middle, high, most = np.quantile(numbers, [0, _TAIL, 0.5, 1 - _TAIL, 1]).tolist()
    if not high > low:
        return least, most, False
    if may_be_log and least > 0 and high > 20 * low and middle - low < 0.15 * (high - low):
        low, high, _ = _reach(np.log(numbers), may_be_log=False)
        return max(math.exp(low), least), min(math.exp(high), most), True
    slack = (high - low) / 2
    return least if low - least < slack else low, most if most - high < slack else high, False


def has_curve_by_level(rulers: list[Ruler]) -> bool:
    first, second = rulers
    return not first.is_category and len(second) <= len(COLOURS)


def _is_near_rows(rulers: list[Ruler], places: Ints) -> Mask:
    """A level's curve spans its own rows. A surface reaches a little way from any row."""
    from scipy.spatial import KDTree

    first, second = rulers
    across, along = first.scaled(first.of_rows), first.scaled(first.points)[places[0]]
    if has_curve_by_level(rulers):
        low, high = np.full((2, len(second) + 1), np.nan)  # the last is for other levels
        np.fmin.at(low, second.places, across - 0.5 / len(first))
        np.fmax.at(high, second.places, across + 0.5 / len(first))
        return np.asarray((along >= low[places[1]]) & (along <= high[places[1]]))
    rows = np.column_stack([across, second.scaled(second.of_rows)])
    rows = rows[np.isfinite(rows).all(axis=1)]
    points = np.column_stack([along, second.scaled(second.points)[places[1]]])
    reach = np.clip(2.5 / math.sqrt(len(rows) + 1), 0.025, 0.15)
    return np.asarray(KDTree(rows).query(points)[0] <= reach)
