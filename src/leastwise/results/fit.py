"""Everything that a fit found. `Model` is its public face; the layers above work on this."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import Caveat, UsageError, option, quoted
from leastwise.formula import Design, FormulaDesign
from leastwise.formula.language.syntax import is_call, spell_column
from leastwise.inference.covariance import Covariance, coefficient_table
from leastwise.inference.instruments import InstrumentTests
from leastwise.inference.statistics import Statistics
from leastwise.links import IDENTITY, LOG, Log
from leastwise.losses import Loss
from leastwise.losses.scores import Score
from leastwise.matrix import Batch
from leastwise.responses import Response
from leastwise.responses.base import Label
from leastwise.responses.retransformation import Retransformation
from leastwise.results.learning import Learning
from leastwise.results.selection import Selection
from leastwise.results.settings import Settings
from leastwise.saved import finite_or_none
from leastwise.solvers import History
from leastwise.summaries import CrossProducts
from leastwise.summaries.census import Census, Extent, Means
from leastwise.transforms.words import Hash

if TYPE_CHECKING:
    from leastwise.results.mixed import Mixed
    from leastwise.solvers.constrained.binding import Binding


SHRINKING_SOLVER = "fellner-schall"  # of `learn`, which gives every term a penalty of its own
_RATIO_COLUMNS = ("estimate", "conf_low", "conf_high")


def check_level(level: object) -> None:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise UsageError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")


@dataclass(frozen=True, eq=False)
class Fit:
    design: Design
    settings: Settings
    loss: Loss
    solver: str
    coef: Floats  # outputs × [1, x]: NaN where dropped, and 0 where it is no term
    census: Census
    statistics: Statistics
    covariance: Covariance | None = None
    digits: float | None = None
    converged: bool = True
    iterations: int | None = None
    warnings: tuple[Caveat, ...] = ()
    spreads: Floats | None = None  # the standard deviations of [1, x, y]
    null_direction: Floats | None = None  # see `redundancy.null_direction`
    products: CrossProducts | None = None  # of a direct fit, with a column for every level
    state: dict[str, Any] | None = None  # from which SGD goes on
    history: History | None = None
    selection: Selection | None = None
    instrument_tests: InstrumentTests | None = None
    smearing: float | None = None  # see `Retransformation`; None on the scale of the response
    words: Mapping[int, str] = field(default_factory=dict)  # by column, of the telling buckets
    learning: Learning | None = None
    mixed: Mixed | None = None  # of random effects and smooths
    binding: Binding | None = None  # the constraints that bind, if any do
    means: Means | None = None  # None in an older model file that cannot tell them

    @cached_property
    def response(self) -> Response:
        return self.design.response

    @property
    def is_least_squares(self) -> bool:
        return self.response.is_least_squares(self.loss)

    @cached_property
    def named_scores(self) -> tuple[Score, ...]:
        """One for each row of `coef`."""
        return self.loss.named_scores(self.response.labels)

    @cached_property
    def is_term(self) -> Mask:
        """In the shape of `coef`."""
        return self.design.term_mask(self.named_scores)

    @cached_property
    def terms(self) -> tuple[str, ...]:
        return tuple(self.design.coefficient_names(self.named_scores))

    @cached_property
    def is_basis(self) -> Mask:
        """For each of `terms`: whether it is of a smooth's basis, and so means nothing alone."""
        found = np.zeros(self.coef.shape, bool)
        if self.design.has_smooths:
            from leastwise.formula.smooths import smooths_of

            assert isinstance(self.design, FormulaDesign)
            for one in smooths_of(self.design):
                found[:, 1 + one.columns] = True
        return found[self.is_term]

    def term(self, place: int) -> str:
        """`terms[place]`, without spelling a million others."""
        output, column = map(int, self.locate(place))
        name = self.design.names[column - 1] if column else "Intercept"
        return self.named_scores[output].term(name)

    def names(self, exponentiate: bool) -> tuple[str, ...]:
        """`terms`, as a table calls them: the exponential of `log(scale)` is `scale`."""
        if not exponentiate:
            return self.terms
        outputs = self.locate(np.arange(len(self.terms)))[0].tolist()
        both = zip(outputs, self.terms, strict=True)
        return tuple(self.named_scores[output].logarithm_of or term for output, term in both)

    def term_places(self, columns: Sequence[int]) -> Ints:
        """Those in `terms` of the first score's coefficients of these columns."""
        return np.searchsorted(self.places, [1 + column for column in columns])

    def label(self, place: int, exponentiate: bool = False) -> str:
        """`term`, with a word in the place of a bucket's number."""
        name = self.names(exponentiate)[place] if exponentiate else self.term(place)
        column = int(self.locate(place)[1]) - 1
        word = self.words.get(column)
        return name if word is None else f"{name.rpartition('[')[0]}[“{word}”]"

    def largest(self, count: int, by_spread: bool) -> list[int]:
        """The places of the greatest terms that are not 0, after the intercept's."""
        places = np.flatnonzero((self.estimates != 0) & ~self.is_basis)
        sizes = np.nan_to_num(np.abs(self.estimates[places]))
        if by_spread and self.spreads is not None:
            sizes *= self.spreads[self.locate(places)[1]]
        if self.design.intercept and self.named_scores[0].has_intercept:
            sizes[places == 0] = np.inf
        if 0 < count < len(sizes):
            is_large = sizes >= np.partition(sizes, -count)[-count]
            places, sizes = places[is_large], sizes[is_large]
        return list(places[np.argsort(-sizes, kind="stable")[:count]].tolist())

    def locate(self, places: Ints | int) -> tuple[Ints, Ints]:
        """For places in `terms`: the row of `coef`, and its column, which is 0 for an intercept."""
        design = self.design
        if self.loss.has_named_scores:
            return np.divmod(self.places[places], 1 + design.width)
        if design.intercept:
            return np.divmod(places, 1 + design.width)
        outputs, columns = np.divmod(places, design.width)
        return outputs, columns + 1

    @property
    def units(self) -> Retransformation:
        """Those in which it predicts."""
        if self.smearing is None:
            return Retransformation()
        return Retransformation(self.design.response_log, self.smearing)

    def mean(self, scores: Floats) -> Floats:
        return self.units.mean(self.loss.mean(scores))

    @property
    def outcome_name(self) -> str:
        """What it predicts."""
        name = self.design.response_name
        if self.smearing is None:
            return name
        inner, [first, *_] = name.partition("(")[2][:-1], self.design.response_inputs
        return first if inner == spell_column(first) else inner

    def by_term(self, values: Floats) -> Floats:
        """Values laid out as `coef` is, as a read-only array in the order of `terms`."""
        table = values.reshape(self.coef.shape)
        if self.loss.has_named_scores:
            flat = table[self.is_term]
        else:  # a view, since the terms may be millions
            flat = (table if self.design.intercept else table[:, 1:]).reshape(-1)
        flat.flags.writeable = False
        return flat

    @cached_property
    def estimates(self) -> Floats:
        return self.by_term(self.coef)

    @cached_property
    def std_errors(self) -> Floats:
        errors = np.nan if self.covariance is None else self.covariance.std_errors
        return self.by_term(np.where(np.isnan(self.coef.ravel()), np.nan, errors))

    @property
    def df(self) -> float:
        """Of Student's t for its tests."""
        return math.inf if self.covariance is None else self.covariance.df

    def require_covariance(self, needed_by: str) -> Covariance:
        if self.covariance is not None:
            return self.covariance
        if self.learning is not None:
            raise UsageError(
                f"{needed_by} need standard errors, and a model from `learn` has none.\n"
                "Make one with `fit`, where s(x) is a curve and te(x, z) a pair."
            )
        raise UsageError(
            f"{needed_by} need standard errors, and this model has none.\n"
            f"Fit without a penalty, with {option('solver', 'auto')} and more rows than terms."
        )

    @cached_property
    def places(self) -> Ints:
        """Of each of `terms` in the flattened `coef`, and so in the covariance's factor."""
        return np.flatnonzero(self.is_term)

    def unit_contrasts(self, places: Ints) -> Floats:
        """The rows of the identity that pick these entries of the flattened `coef`."""
        rows = np.zeros((len(places), self.coef.size))
        rows[np.arange(len(places)), places] = 1.0
        return rows

    @cached_property
    def slopes(self) -> Floats:
        """[1, x] × outputs, ready to multiply: a dropped term counts for nothing."""
        return np.ascontiguousarray(np.nan_to_num(self.coef.T, nan=0.0))

    def scores(self, batch: Batch) -> Floats:
        return np.asarray(self.loss.scores(batch, self.slopes.T))

    @property
    def absorbed(self) -> dict[str, int] | None:
        """The levels of each absorbed category that have an effect."""
        names, effects = (one.name for one in self.design.absorbed), self.design.effects
        return dict(zip(names, effects.levels, strict=True)) if effects else None

    @property
    def design_spreads(self) -> Floats | None:
        """Of [1, x]."""
        return None if self.spreads is None else self.spreads[:-1]

    @property
    def response_spread(self) -> float | None:
        return None if self.spreads is None else float(self.spreads[-1])

    @property
    def is_from_sums(self) -> bool:
        """Whether the cross-products that it keeps settle it, and any fit of fewer terms or
        rows, by linear algebra alone. Under constraints, such a fit may have others that bind."""
        is_linear = self.loss.is_quadratic and self.settings.constraints is None
        return self.products is not None and is_linear

    @property
    def has_leverages(self) -> bool:
        """Whether it has a hat matrix. Absorbed effects would need the inverse over all their
        levels, two stages are no projection, and compared rows have no curvature of their own."""
        return not (self.design.later_parts or self.design.groupings or self.loss.compares_rows)

    @property
    def extent(self) -> Extent | None:
        """The inputs' ranges in the rows that were fitted. Those of the census are from before
        any absorbed level was dropped."""
        return None if self.design.absorbed else self.census.extent

    @property
    def classes(self) -> list[Label] | None:
        return None if self.design.classes is None else list(self.design.classes)

    @property
    def is_optimum(self) -> bool:
        """Whether the loss's gradient is 0 in every term, as a plain fit leaves it."""
        return (
            self.converged
            and self.solver != "sgd"
            and not (self.is_shrunk or self.binding or self.mixed)
        )

    @property
    def is_restricted(self) -> bool:
        """Whether its likelihood is REML's, which is of the residuals of its own terms."""
        return self.mixed is not None and self.mixed.is_reml and bool(self.mixed.groupings)

    @property
    def has_learned_terms(self) -> bool:
        """Whether `learn` gave it curves, pairs or random effects, each with its own penalty."""
        return self.solver == SHRINKING_SOLVER

    @property
    def is_shrunk(self) -> bool:
        """Whether a penalty, or a choice of components, holds the coefficients back."""
        shrinks_itself = self.has_learned_terms or self.solver in ("pcr", "pls")
        return shrinks_itself or not self.settings.penalty.allows_inference

    @property
    def ratio_log(self) -> Log:
        """The logarithm that a coefficient is of a ratio; refused where it is of none."""
        loss, log = self.loss, self.design.response_log
        if loss.in_units_of_y and log and log.gives_ratios:
            return log
        if loss.mean_link.gives_ratios and (loss.exponentiated_title or loss.overrides("mean")):
            return LOG
        raise UsageError(
            f"under the loss {quoted(loss.name)} a coefficient is not the logarithm of a ratio.\n"
            "Leave out exponentiate, or fit a loss such as 'logistic' or 'poisson'."
        )

    @property
    def ratio_title(self) -> str:
        loss = self.loss
        return loss.exponentiated_title or ("ratio" if loss.in_units_of_y else "exp(estimate)")

    def exponentiated(self, table: dict[str, Floats]) -> dict[str, Floats]:
        estimate, low, high = (self.ratio_log.inverse(table[key]) for key in _RATIO_COLUMNS)
        low, high = np.minimum(low, high), np.maximum(low, high)  # a base may be below 1
        return table | {"estimate": estimate, "conf_low": low, "conf_high": high}

    def table(self, level: float = 0.95, exponentiate: bool = False) -> dict[str, Floats]:
        """The columns of the coefficient table, NaN where one does not apply."""
        check_level(level)
        if self.covariance is None or self.covariance.has_one_df:
            table = coefficient_table(self.estimates, self.std_errors, self.df, level)
        else:
            contrasts = self.unit_contrasts(self.places)
            table = self.covariance.table(self.estimates, self.std_errors, contrasts, level)
        if self.binding:  # a coefficient that the constraints fix is not tested
            is_fixed = self.binding.is_fixed[self.places]
            for key in table.keys() & {"statistic", "df", "p_value"}:
                table[key] = np.where(is_fixed, np.nan, table[key])
        table["standardized"] = self._standardized_estimates()
        if self.design.has_smooths:
            for key in table.keys() - {"estimate", "std_error"}:
                table[key] = np.where(self.is_basis, np.nan, table[key])
        return self.exponentiated(table) if exponentiate else table

    @property
    def formula(self) -> str | None:
        """As it was typed; but where `select` left terms out, with those that it chose."""
        design = self.design
        if self.learning is not None and self.learning.formula is not None:
            return self.learning.formula
        is_subset = isinstance(design, FormulaDesign) and design.is_subset
        if not is_subset or design.endogenous or self.learning is not None:
            return design.formula
        from leastwise.formula.rewriting import rewrite

        return rewrite(design, (), (), None)

    def to_dict(self, exponentiate: bool = False) -> dict[str, Any]:
        statistics = {name: one for name, one in vars(self.statistics).items() if name != "rank"}
        table = self.table(exponentiate=True) if exponentiate else {}
        ratios = {key: self._by_term_name(table[key]) for key in _RATIO_COLUMNS if key in table}
        return {
            "formula": self.formula,
            "loss": self.loss.spelling(),
            "loss_parameters": self.loss.saved_parameters(),
            "solver": self.solver,
            "n_obs": self.census.rows,
            "n_dropped": self.census.dropped,
            "coef": self._by_term_name(self.estimates),
            "std_error": None if self.covariance is None else self._by_term_name(self.std_errors),
            "covariance": self.covariance and self._covariance_fields(self.covariance),
            **statistics,
            **self._degrees_of_freedom(),
            **(self.mixed.to_dict(self.design) if self.mixed else {}),
            **self._absorbed_fields(),
            **(asdict(self.instrument_tests) if self.instrument_tests else {}),
            **({"exponentiated": ratios} if ratios else {}),
            **self._constraint_fields(),
            "digits": self.digits,
            "converged": self.converged,
            "classes": self.classes,
            "warnings": list(map(str, self.warnings)),
            **({} if self.smearing is None else {"smearing": self.smearing}),
            **({"test_error": self.learning.to_dict()} if self.learning else {}),
            **({"importance": dict(self.learning.importance)} if self.learning else {}),
            **({"words": self.named_words()} if self.words else {}),
            **({} if self.selection is None else {"path": self.selection.rows()}),
        }

    def _degrees_of_freedom(self) -> dict[str, dict[str, float | None]]:
        if self.covariance is None or self.covariance.has_one_df:
            return {}
        return {"df": self._by_term_name(self.table()["df"])}

    def named_words(self) -> dict[str, str]:
        return {self.design.names[column]: word for column, word in sorted(self.words.items())}

    def _absorbed_fields(self) -> dict[str, object]:
        if not (effects := self.design.effects):
            return {}
        dropped = {"n_singletons": effects.singletons, "n_separated": effects.separated}
        return {"absorbed": self.absorbed, **dropped}

    def _constraint_fields(self) -> dict[str, str | list[str]]:
        if (text := self.settings.constraints) is None:
            return {}
        return {"constraints": text, "binding": list(self.binding.names if self.binding else ())}

    def _covariance_fields(self, covariance: Covariance) -> dict[str, Any]:
        return {
            "kind": covariance.kind,
            "df": finite_or_none(covariance.df),
            "cluster": list(self.settings.ways),
            "clusters": covariance.clusters,
            **({} if self.settings.strata is None else {"strata": self.settings.strata}),
            "time": self.settings.time,
            "lags": covariance.lags,
        }

    def _by_term_name(self, values: Floats) -> dict[str, float | None]:
        """Of hashes, the millions that are 0 are left out."""
        is_hashed = any(is_call(one.node, Hash) for one in self.design.factors)
        places = np.flatnonzero(values).tolist() if is_hashed else range(len(values))
        names = map(self.term, places) if is_hashed else self.terms
        return dict(zip(names, map(finite_or_none, values[places].tolist()), strict=True))

    def _standardized_estimates(self) -> Floats:
        """b · sd(x) / sd(y); where a score is not in the units of y, b · sd(x)."""
        if self.spreads is None:
            return np.full(len(self.estimates), np.nan)
        has_own_units = not self.response.has_residuals or self.loss.in_units_of_y is False
        of_response = 1.0
        if not has_own_units and self.loss.mean_link == IDENTITY:
            of_response = self.response_spread or np.nan
        return self.by_term(self.coef * np.r_[np.nan, self.spreads[1:-1] / of_response])
