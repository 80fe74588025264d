"""`by`: a fit for each group of rows, which equals the fit to those rows alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.dataset import Dataset
from leastwise.dataset.dataset import admit_rows, as_least_squares, require_rows
from leastwise.dataset.groups import Grouping
from leastwise.dataset.tables import complete_rows, train_design
from leastwise.errors import (
    Caveat,
    DataError,
    LeastwiseError,
    UsageError,
    counted,
    listed,
    not_a_column_name,
    option,
)
from leastwise.fitting.inference import make_fit
from leastwise.fitting.plan import Request, refuse_early, sums_suffice
from leastwise.fitting.route import fit_dataset, least_squares
from leastwise.formula import Formula, FormulaDesign
from leastwise.formula.level_warnings import respelling_warnings
from leastwise.formula.response import event_code, has_events, no_events
from leastwise.formula.values.factors import Role
from leastwise.formula.values.levels import KeyedLevels
from leastwise.losses import Squared
from leastwise.results import Fit, Settings
from leastwise.results.groups import GroupFits, JointFits
from leastwise.solvers.direct.groups import GroupSolutions
from leastwise.sources import Chunk, Source
from leastwise.summaries.census import Census
from leastwise.summaries.keyed import KeyedProducts

_MOST_COLUMNS_TOGETHER = 30
_FEWEST_TOGETHER = 30  # fewer groups are quick enough one by one, which gives more digits
_MOST_WARNINGS = 5


def fit_groups(
    formula: Formula, source: Source, by: str | Sequence[str], request: Request
) -> GroupFits:
    [data] = request.datasets([formula], source, {"by": by_columns(by, request)})
    refuse_early(request, data)
    grouping = Grouping.of(data)
    members, design = data.pieces.map(grouping.members), grouping.coder.design
    together = None
    if _can_share_columns(design, request):
        labels, sums = members.sum(partial(_sums_by_group, grouping))
        together = _solve_together(design, request.settings, labels, sums)
    else:
        members = members.cached()
        labels = members.sum(grouping.labels)
    if not len(labels):
        require_rows(data.count_rows().census)
    rest = np.arange(len(labels)) if together is None else np.flatnonzero(~together.is_solved)
    work = partial(_try_fit, replace(request, client=None))  # a worker fits its groups alone
    found = grouping.each(work, members, labels, rest, request.batch_rows)
    shares = [j for j, one in found.items() if isinstance(one, Fit) and not one.design.classes]
    if design.may_be_shares and shares:
        # A share in one group is a share in those that have only 0 and 1, and not two classes.
        settled = replace(
            design, outcome=replace(design.outcome, role=Role.NUMBERS), may_be_shares=False
        )
        again, others = Grouping.of(data.with_design(settled)), np.setdiff1d(rest, shares)
        found |= again.each(work, members, labels, others, request.batch_rows)
    if has_events(design.outcome):
        found |= dict.fromkeys(_without_events(design, found), no_events(design.outcome))
    fits = {code: one for code, one in found.items() if isinstance(one, Fit)}
    faults = {code: one for code, one in found.items() if not isinstance(one, Fit)}
    if len(faults) == len(labels):
        first = faults[int(labels.order[0])]
        raise type(first)(f"no group can be fitted. In the first, {first}")
    failed = {code: str(fault) for code, fault in faults.items()}
    grouped = GroupFits(grouping.by, labels, fits, failed, together, where=request.settings.where)
    return replace(grouped, warnings=(*data.reading_warnings, *_warnings(grouped)))


def _without_events(design: FormulaDesign, found: Mapping[int, object]) -> list[int]:
    """If some group codes events as 1 and 2, the groups that have only 1s."""
    fits = {group: one for group, one in found.items() if isinstance(one, Fit)}
    seen = {
        group: set(fit.design.levels.of(design.outcome.key).counts) for group, fit in fits.items()
    }
    if all(event_code(codes) == 1 for codes in seen.values()):
        return []
    return [group for group, codes in seen.items() if codes == {1}]


def by_columns(by: object, request: Request) -> list[str]:
    names = [by] if isinstance(by, str) else by
    if not (isinstance(names, Sequence) and names and all(isinstance(it, str) for it in names)):
        raise not_a_column_name("by", by, may_be_several=True)
    if request.max_rows is not None:
        raise UsageError(f"a fit by groups reads all rows.\nLeave out {option('max_rows')}.")
    return list(dict.fromkeys(names))


def _can_share_columns(design: FormulaDesign, request: Request) -> bool:
    """Whether one table of sums, with the same columns for each group, is all that a fit needs."""
    settings = request.settings
    return (
        not settings.is_robust
        and replace(settings, weights=None, where=None, seed=0, cov="auto") == Settings()
        and not (design.learns or design.offsets or any(one.has_levels for one in design.factors))
        and sums_suffice(request, design)
        and type(design.response.loss(request.loss)) is Squared
        and design.width <= _MOST_COLUMNS_TOGETHER
    )


def _sums_by_group(grouping: Grouping, chunk: Chunk) -> tuple[KeyedLevels, KeyedProducts]:
    coder, labels = grouping.coder, grouping.labels(chunk)
    codes = grouping.codes(labels, chunk)
    rows = admit_rows(coder, chunk)
    dropped = codes[:0]
    if len(rows) < len(chunk):
        dropped = codes[~complete_rows(chunk.frame, coder.required)[0]]
        codes = grouping.codes(labels, rows)
    inputs = [coder.number(rows, j) for j in range(len(coder.design.numeric_inputs))]
    batch = as_least_squares(coder, coder.batch(rows))
    return labels, KeyedProducts.of(labels.keys, codes, batch, inputs, dropped)


def _solve_together(
    design: FormulaDesign, settings: Settings, labels: KeyedLevels, sums: KeyedProducts
) -> JointFits | None:
    if len(labels) < _FEWEST_TOGETHER:
        return None
    solutions = GroupSolutions.of(sums, design.intercept)
    # A group that lost most of its rows is owed a warning, which names the columns.
    is_solved = solutions.is_accurate & (sums.counts[1] <= sums.counts[0])
    return JointFits(design, is_solved, solutions, sums.ends, _FitFromSums(design, settings, sums))


@dataclass(frozen=True, eq=False)
class _FitFromSums:
    """Makes a group's whole fit from its sums, when somebody asks for it."""

    design: FormulaDesign
    settings: Settings
    sums: KeyedProducts

    def __call__(self, code: int) -> Fit:
        design, products = self.design, self.sums.group(code, self.design.keys)
        census = Census(
            products.rows, int(self.sums.counts[1, code]), extent=self.sums.extent(code)
        )
        estimate = least_squares(design, self.settings, products).estimate(Squared(), design.names)
        return make_fit(replace(estimate, products=products), design, census, self.settings)


def _try_fit(request: Request, data: Dataset) -> Fit | LeastwiseError:
    try:
        fit = fit_dataset(train_design(data), request)
    except LeastwiseError as fault:
        return fault
    rows, terms = fit.census.rows, int(fit.is_term[0].sum())
    if rows < terms and not fit.is_shrunk:
        return DataError(
            f"there {'is' if rows == 1 else 'are'} {counted(rows, 'row')} for {terms:,} terms.\n"
            f"Use fewer terms, join small groups, or add a penalty with {option('alpha')}."
        )
    return fit


def _warnings(grouped: GroupFits) -> Iterator[Caveat]:
    """One for all the groups that failed, and one for each thing said of any others."""
    said: dict[Caveat, list[str]] = defaultdict(list)
    for code in grouped.labels.order.tolist() if grouped.fits else ():
        for warning in grouped.fits[code].warnings if code in grouped.fits else ():
            said[warning].append(grouped.names[code])
    for factor, levels, part in grouped.by.parts(grouped.labels):
        yield from respelling_warnings(factor.subject, factor.label, levels.respellings(part))
    if others := grouped.other_baselines:
        names = [grouped.names[code] for code in grouped.codes if code in others]
        key = next(iter(others[next(code for code in grouped.codes if code in others)]))
        yield Caveat(
            "baselines_differ",
            f"the baseline of {listed([key])} in other groups is absent from "
            f"{listed(names, most=5)}, where the intercept and the terms marked 'vs' are "
            "against another level.",
            "To compare the groups, give C() a base that all of them have.",
        )
    if failed := grouped.reasons:
        first, reason = next(iter(failed.items()))
        cause, _, cure = reason.partition("\n")  # of an error
        yield Caveat(
            "groups_failed",
            f"{counted(len(failed), 'group')} of {len(grouped.labels):,} could not be fitted: "
            f"{listed(failed, most=5)}. In {listed([first])}, {cause}",
            cure,
        )
    for warning, names in list(said.items())[:_MOST_WARNINGS]:
        groups = "groups" if len(names) > 1 else "group"
        yield warning.prefixed(f"in {groups} {listed(names, most=5)}")
    if len(said) > _MOST_WARNINGS:
        yield Caveat(
            "more_warnings",
            f"there are {len(said) - _MOST_WARNINGS:,} more warnings; each model has its own.",
        )
