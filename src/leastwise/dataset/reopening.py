"""More rows for a design that has been fitted: to predict, to score, to examine or to add."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from leastwise.dataset.alignment import in_fitted_order
from leastwise.dataset.arrays import open_arrays
from leastwise.dataset.dataset import Dataset, Given
from leastwise.dataset.label_views import fitted_label_views
from leastwise.dataset.roles import computed_roles, condition_of, role_wants
from leastwise.dataset.tables import TableCoder, open_table, sample_strata
from leastwise.errors import DataError, UsageError, announce, counted, option
from leastwise.formula import ArrayDesign, Design, FormulaDesign
from leastwise.formula.absorbed import Absorbed
from leastwise.formula.language.syntax import Name, source_of
from leastwise.formula.values.assembly import UnseenLevel
from leastwise.formula.values.condition import Condition
from leastwise.formula.values.levels import KeyedLevels
from leastwise.losses import Loss
from leastwise.matrix import Batch
from leastwise.running.stream import Runner
from leastwise.sources import Chunk, Scan, Source, Want, as_source, verbatim
from leastwise.sources.cells import zones
from leastwise.sources.table import column_name, view

OPTIONAL_ROLES = ("cluster", "strata", "time", "where")  # left out if the data lack them


class _PredictingCoder(TableCoder):
    """For the calls that take `unseen`: only they may offer it."""

    def batch(self, chunk: Chunk, precise: bool = False) -> Batch:
        try:
            return super().batch(chunk, precise)
        except UnseenLevel as fault:
            offer = f"Or pass {option('unseen', 'null')} to treat such cells as gaps."
            raise DataError(f"{fault} {offer}") from None


@dataclass(frozen=True, eq=False)
class Needs:
    """What a call needs of more rows, beside the inputs of the design."""

    # With the fit's roles, the rows are taken as a fit would, and may be read many times.
    roles: Mapping[str, Any] | None = None
    optional_roles: Collection[str] = OPTIONAL_ROLES
    with_response: bool = True
    unseen: str | None = None  # None for a call that has no such argument
    keep: Sequence[str] = ()  # columns to hand back as they were written
    groups: tuple[Absorbed, KeyedLevels] | None = None  # of a fit by groups
    more_columns: Mapping[str, Want] = field(default_factory=dict)  # that a row must have too

    def __post_init__(self) -> None:
        if self.unseen not in ("auto", "error", "null", None):
            raise UsageError(f"unseen must be 'auto', 'error' or 'null', not {self.unseen!r}.")


def reopen(
    design: Design,
    given: Given,
    needs: Needs,
    loss: Loss | None = None,
    batch_rows: int | None = None,
    runner: Runner | None = None,
) -> Dataset:
    if isinstance(design, FormulaDesign):
        return _reopen_table(design, given, needs, loss, batch_rows, runner)
    assert isinstance(design, ArrayDesign)
    return _reopen_arrays(design, given, needs, loss, batch_rows, runner)


def _reopen_arrays(
    design: ArrayDesign,
    given: Given,
    needs: Needs,
    loss: Loss | None,
    batch_rows: int | None,
    runner: Runner | None,
) -> Dataset:
    roles = needs.roles or {}
    if "where" in roles or "by" in roles:
        raise UsageError(
            "this model was fitted to arrays, which have no columns to choose rows by.\n"
            "Pass only the rows that you mean."
        )
    _check_arrays(given, roles.keys() - set(needs.optional_roles), needs.with_response)
    data = open_arrays(
        replace(given, data=in_fitted_order(design, given.data)),
        design.intercept,
        design.classes or False,
        loss=loss,
        names=design.column_names,
        batch_rows=batch_rows,
        runner=runner,
    )
    if data.design.width != design.width:
        raise DataError(
            f"the model has {counted(design.width, 'column')}, but X has "
            f"{data.design.width:,}.\n"
            "Give X as rows × columns, with the columns of the fit; one row is [[a, b, ...]]."
        )
    announce(data.reading_warnings)  # here, since not every caller reports them
    # X may be sparse though it was dense, or the reverse.
    data = data.with_design(replace(design, is_wide=data.design.is_wide))
    return replace(data, reading_warnings=[])


def _reopen_table(
    design: FormulaDesign,
    given: Given,
    needs: Needs,
    loss: Loss | None,
    batch_rows: int | None,
    runner: Runner | None,
) -> Dataset:
    if given.y is not None or given.roles:
        raise UsageError(
            "a model with a formula takes its response and weights from the data; leave them out."
        )
    source = source_for(design, given.data, needs.roles is not None, needs.groups)
    wants = {**needs.more_columns, **design.wants(needs.with_response)}
    computed = computed_roles(needs.roles or {}, source, list(wants), is_strict=False)
    roles, condition, header = _roles_present(source, needs, list(wants), computed)
    of_roles = role_wants(roles, header)
    wants = of_roles | wants
    if needs.groups:
        wants |= {one.inputs[0]: Want.CODES for one in needs.groups[0].factors}
    compared = [one.column.name for one in condition.comparisons] if condition else []
    read = {
        **wants,
        **{
            name: Want.CODES
            for name in compared
            if name in design.types and wants.get(name, Want.NUMBER) is Want.NUMBER
        },
        **{key: want for key, want in design.views.items() if column_name(key) in wants},
        **fitted_label_views(of_roles, design.types),
        **{verbatim(name): Want.VERBATIM for name in needs.keep},
    }
    try:
        table, condition = open_table(source, read, condition, roles, batch_rows, runner, computed)
    except DataError as fault:
        if needs.with_response or not _lacks_only_groupings(design, source):
            raise
        raise DataError(
            f"{fault}\nIt names each row's group. To predict for a typical group, add it with a "
            "value that the fit never saw."
        ) from None
    make = TableCoder if needs.unseen is None else _PredictingCoder
    required = {name: table.types[name] for name in wants}
    rows = table.chunks.expected_rows or math.inf
    coder = make(design, required, roles, loss, rows, condition, needs.with_response, needs.unseen)
    chunks = table.chunks.on(runner)
    if strata := sample_strata(chunks, roles):
        coder = replace(coder, strata=strata)
    return Dataset(chunks, coder, False, table.warnings)


def _lacks_only_groupings(design: FormulaDesign, source: Source) -> bool:
    if not design.groupings:
        return False
    inputs = list(dict.fromkeys(map(source_of, design.inputs)))
    absent = {*inputs} - {*source.header(inputs)}
    return bool(absent) and not any(
        absent & {*map(source_of, one.inputs)} for one in (*design.factors, *design.offsets)
    )


def _roles_present(
    source: Source, needs: Needs, columns: list[str], computed: Collection[str]
) -> tuple[dict[str, Any], Condition | None, list[str]]:
    """The roles but for optional ones that the data lack; any condition among them; the header."""
    roles = dict(needs.roles or {})
    condition = condition_of(roles, source, columns)
    tested = [source_of(name) for name in condition.wants] if condition else []
    header = [*source.header([*columns, *tested]), *computed] if roles else []
    for role in roles.keys() & needs.optional_roles:
        if {*(tested if role == "where" else role_wants({role: roles[role]}, header))} - {*header}:
            del roles[role]
    return roles, condition if "where" in roles else None, header


def with_offsets_checked(data: Dataset) -> Dataset:
    """For rows that join a fit, and may bring other offsets than the one that its times had."""
    design = data.design
    if not isinstance(design, FormulaDesign):
        return data
    for name, own in design.types.items():
        if own.has_one_offset and data.pieces.sum(partial(_other_offsets, name, own.zone)):
            types = {**design.types, name: replace(own, has_one_offset=False)}
            design = replace(design, types=types)
    return data if design is data.design else data.with_design(design)


def _other_offsets(name: str, zone: str | None, chunk: Chunk) -> int:
    offsets = chunk.frame.get_column(view(name, Want.OFFSET), default=None)
    return 0 if offsets is None else len({*zones.all_of(offsets)} - {zone})


def source_for(
    design: Design, data: object, rereadable: bool, by: tuple[Absorbed, KeyedLevels] | None = None
) -> Source:
    """Where the fit had a level `NA`, so do later files, with no need to say so again."""
    levels: dict[str, list[str]] = {}  # so that a code is spelled in new rows as it was in the fit
    keep_na = False
    for factor, seen, part in (*design.categories(), *(by[0].parts(by[1]) if by else ())):
        keep_na = keep_na or seen.has("NA", part)
        if isinstance(factor.node, Name):
            levels.setdefault(source_of(factor.node.name), []).extend(seen.texts(part))
    fitted = design.types if isinstance(design, FormulaDesign) else {}
    types = {source_of(name): one for name, one in fitted.items()}
    return as_source(data, keep_na=keep_na, rereadable=rereadable, types=types, levels=levels)


def _check_arrays(given: Given, roles: set[str], with_response: bool) -> None:
    x = given.data
    if isinstance(x, str | Scan) or hasattr(x, "__fspath__"):
        raise UsageError(
            "this model was fitted to arrays, so it has no formula by which to read a file.\n"
            "Pass an array or a frame from Python, or fit again with a formula."
        )
    if with_response and given.y is None:
        raise UsageError("this model was fitted to arrays, so it needs y as well as X.")
    for role in sorted(roles ^ given.roles.keys()):
        cure = f"Give them here too, as {role}=" if role in roles else f"Leave {role} out"
        raise UsageError(
            f"this model was fitted {'with' if role in roles else 'without'} {role}.\n{cure}."
        )
