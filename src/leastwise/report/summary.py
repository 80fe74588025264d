"""The words and figures of a fit's summary, whatever they are then drawn in."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.errors import UsageError, counted, listed, quoted
from leastwise.formula import FormulaDesign
from leastwise.inference.distributions import f_tail
from leastwise.inference.instruments import InstrumentTests
from leastwise.losses.parametric import Parametric
from leastwise.losses.quantile import Quantile
from leastwise.report.cells import Table, format_df, format_number, format_statistic, p_value
from leastwise.results import Fit

_MOST_TERMS_SHOWN = 200
_LARGEST_TERMS_SHOWN = 20
_MOST_LEVELS_SHOWN = 30  # of one category, once the terms are too many


@dataclass(frozen=True)
class Summary:
    title: str
    lead: list[str]
    header: list[str]
    rows: list[list[str]]
    figures: list[str]
    notes: list[str]
    tables: tuple[Table, ...] = ()  # after that of the coefficients

    @classmethod
    def of(cls, fit: Fit, exponentiate: bool = False) -> Summary:
        title = fit.formula or f"y ~ {counted(fit.design.width, 'column')}"
        has_table = not fit.has_learned_terms
        if exponentiate and not has_table:
            raise UsageError(
                "this summary has inputs in place of coefficients, so none to exponentiate.\n"
                "Leave that out. `contributions` gives what each input adds to a row's score."
            )
        header, rows, cut = _table(fit, exponentiate) if has_table else ([], [], [])
        signs = "Positive coefficients" if has_table else "Positive contributions"
        lead = _opening_lines(fit, "Ratios above 1" if exponentiate else signs)
        found = cls(title, lead, header, rows, _figures(fit), [*cut, *_notes(fit)])
        if fit.learning is not None:
            from leastwise.report.learned import inputs_table

            tables, notes = inputs_table(fit)
            return replace(found, tables=tables, notes=[*notes, *found.notes])
        if fit.mixed is None:
            return found
        from leastwise.report import mixed

        return replace(
            found,
            lead=[*lead, mixed.criterion(fit, fit.mixed)],
            notes=[*mixed.notes(fit, fit.mixed), *found.notes],
            tables=tuple(mixed.tables(fit, fit.mixed)),
        )


def _opening_lines(fit: Fit, signs: str) -> list[str]:
    census, settings = fit.census, fit.settings
    first = fit.loss.model_title or f"A linear model with the {fit.loss.name} loss"
    first = "Two-stage least squares" if fit.design.endogenous else first
    first += f" on {counted(census.rows, 'row')}"
    if census.effective is not None:
        first += " in effect, the earlier ones counting for less"
    if settings.where is not None:
        first += f" where {settings.where}"
    if settings.weights is not None:
        first += f", weighted by {quoted(settings.weights)}"
    if settings.frequency is not None:
        first += f", as counted by {quoted(settings.frequency)}"
    if census.dropped:
        first += f"; {census.dropped:,} more had a missing cell"
    lead = [first + ".", *_later_parts(fit)]
    if settings.fill or fit.design.frozen or settings.class_weight:
        from leastwise.report.serving import preparation, test_error

        lead = [*test_error(fit), *lead, *preparation(fit)]
    if isinstance(loss := fit.loss, Parametric):
        how = ", as estimated" if loss.is_estimated else ""
        lead.append(f"{loss.parameter_name.capitalize()} is {loss.parameter:.6g}{how}.")
    if note := fit.response.sign_note(fit.loss, signs):
        lead.append(note)
    if settings.penalty:
        kind = {0.0: "Ridge", 1.0: "Lasso"}.get(settings.l1_ratio, "Elastic net")
        ratio = f", l1_ratio {settings.l1_ratio:g}" if kind == "Elastic net" else ""
        columns = "standardised columns" if settings.standardize else "the columns as they are"
        if settings.standardize and settings.scale == "auto" and fit.design.has_hashes:
            columns = "columns standardised but for words and hashes"
        columns = "standardised numbers" if settings.scale == "numbers" else columns
        lead.append(f"{kind} penalty, alpha {settings.alpha:.4g}{ratio}, on {columns}.")
    if settings.constraints is not None:
        lead.append(f"Constraints: {settings.constraints}.")
    return lead


def _later_parts(fit: Fit) -> Iterator[str]:
    design, effects = fit.design, fit.design.effects
    if effects is not None:
        counts = fit.absorbed or {}
        levels = (f"{quoted(name)} ({counted(n, 'level')})" for name, n in counts.items())
        yield f"Absorbed: {', '.join(levels)}."
        response = "a response" if fit.loss.classifies else "a response of 0"
        lost = {
            "alone in a level": effects.singletons,
            f"with {response} that the model can fit exactly": effects.separated,
        }
        if dropped := [f"{counted(count, 'row')} {why}" for why, count in lost.items() if count]:
            yield f"Dropped {', and '.join(dropped)}."
    if isinstance(design, FormulaDesign) and design.endogenous:
        instruments = listed(":".join(product) for product in design.source.instruments)
        yield f"Instruments for {listed(term.name for term in design.endogenous)}: {instruments}."


def _table(fit: Fit, exponentiate: bool) -> tuple[list[str], list[list[str]], list[str]]:
    is_bare = fit.covariance is None and not exponentiate  # then the terms may be millions
    table = {"estimate": fit.estimates} if is_bare else fit.table(exponentiate=exponentiate)
    places = np.flatnonzero(~fit.is_basis).tolist() if fit.mixed else range(len(fit.estimates))
    count = len(places)
    most = _LARGEST_TERMS_SHOWN + 1 if fit.learning else _MOST_TERMS_SHOWN
    shown, cut = (count > most and _without_large_categories(fit)) or (places, [])
    if len(shown) > most:
        # Raw sizes compare only where the columns share a unit, as a penalty on them assumes.
        by_spread = fit.spreads is not None and fit.settings.standardize
        shown = fit.largest(_LARGEST_TERMS_SHOWN, by_spread)
        cut = [
            f"These are the {len(shown)} largest of {count:,} terms"
            f"{', by standardised size' if by_spread else ''}. --json and tidy() give all."
        ]
    header = ["term", fit.ratio_title if exponentiate else "estimate"]
    rows = [
        [fit.label(j, exponentiate), format_number(table["estimate"][j]) or "dropped"]
        for j in shown
    ]
    if fit.covariance is not None:
        header += ["std error", "z" if math.isinf(fit.covariance.df) else "t", "p", "2.5%", "97.5%"]
        for row, j in zip(rows, shown, strict=True):
            row += [
                format_number(table["std_error"][j]),
                format_statistic(table["statistic"][j]),
                p_value(table["p_value"][j]),
                format_number(table["conf_low"][j]),
                format_number(table["conf_high"][j]),
            ]
    if "df" in table:
        header.insert(3, "df")
        for row, j in zip(rows, shown, strict=True):
            row.insert(3, format_df(table["df"][j]))
    if exponentiate:  # a standard error is of the logarithm
        header, *rows = (row[:2] + row[3:] for row in (header, *rows))
    return header, rows, cut


def _without_large_categories(fit: Fit) -> tuple[Sequence[int], list[str]] | None:
    """Their dummies are as a rule there to be held fixed, and would crowd out the other terms."""
    large = [term for term in fit.design.dummies() if len(term.columns) > _MOST_LEVELS_SHOWN]
    if fit.is_shrunk or not large:
        return None
    is_shown = np.ones(fit.coef.shape)
    for term in large:
        is_shown[:, 1:][:, term.columns] = 0.0
    if not is_shown[:, 1:].any():
        return None
    count, names = sum(len(term.columns) for term in large), [term.name for term in large]
    note = f"The {count:,} dummies of {listed(names)} are not shown; --json and tidy() give all."
    if fit.loss.name in ("squared", "poisson") and fit.response.has_residuals:
        absorbed = " + ".join(term.spelling for term in large)
        note += f" It is quicker to absorb them: y ~ terms | {absorbed}."
    return np.flatnonzero(fit.by_term(is_shown) * ~fit.is_basis).tolist(), [note]


def _figures(fit: Fit) -> list[str]:
    stats, figures = fit.statistics, []
    if stats.r_squared is not None:
        text = f"{'' if fit.design.has_constant else 'uncentred '}R-squared {stats.r_squared:.4f}"
        if stats.adj_r_squared is not None:
            text += f" (adjusted {stats.adj_r_squared:.4f})"
        figures.append(text)
    if stats.within_r_squared is not None:
        figures.append(f"within R-squared {stats.within_r_squared:.4f}")
    on = "" if stats.rank is None else f" on {format_df(fit.census.rows - stats.rank)} df"
    if stats.sigma is not None and on and not fit.design.groupings:
        figures.append(f"residual sd {format_number(stats.sigma)}{on}")
    if stats.f_statistic is not None and stats.rank is not None and fit.covariance is not None:
        slopes, df = int(np.isfinite(fit.coef[:, 1:]).sum()), fit.covariance.df
        p = p_value(float(f_tail(stats.f_statistic, slopes, df)))
        figures.append(
            f"F {format_number(stats.f_statistic)} on {slopes:,} and {df:,.0f} df (p {p})"
        )
    if fit.loss.has_deviance and stats.deviance is not None:
        null = (
            ""
            if stats.null_deviance is None
            else f" (null {format_number(stats.null_deviance, 5)})"
        )
        figures.append(f"deviance {format_number(stats.deviance, 5)}{on}{null}")
        if stats.dispersion not in (None, 1):
            figures.append(f"dispersion {format_number(stats.dispersion)}")
    which = "restricted log-likelihood" if fit.is_restricted else "log-likelihood"
    named = {which: stats.log_likelihood, "AIC": stats.aic, "BIC": stats.bic}
    return figures + [f"{name} {value:.1f}" for name, value in named.items() if value is not None]


def _notes(fit: Fit) -> list[str]:
    notes, covariance = [], fit.covariance
    if covariance is not None and fit.settings.strata is not None:
        sample = f"Standard errors are of a sample stratified by {quoted(fit.settings.strata)}"
        if covariance.clusters is not None:
            sample += f", with {covariance.clusters:,} clusters of {listed(fit.settings.ways)}"
        notes.append(f"{sample}.")
    elif covariance is not None and covariance.clusters is not None:
        how = "from a jackknife, " if covariance.kind == "jackknife" else ""
        ways = fit.settings.ways
        which = " in the way that has fewest" if len(ways) > 1 else ""
        notes.append(
            f"Standard errors are {how}clustered by {listed(ways)} "
            f"({covariance.clusters:,} clusters{which})."
        )
    elif covariance is not None and covariance.lags is not None:
        time, lags = fit.settings.time, counted(covariance.lags, "lag")
        order = "the order of the rows" if time is None else quoted(time)
        is_panel = time is not None and covariance.df < fit.census.rows - (fit.statistics.rank or 0)
        name = "Driscoll–Kraay" if is_panel else "Newey–West"
        notes.append(f"Standard errors are {name}, with {lags} in {order}.")
    elif covariance is not None and covariance.kind == "quasi":
        notes.append("Standard errors are scaled by Pearson's dispersion.")
    elif covariance is not None and covariance.kind == "hc0" and isinstance(fit.loss, Quantile):
        notes.append("Standard errors are a sandwich, with a kernel estimate of the density.")
    elif covariance is not None and covariance.kind != "classical":
        notes.append(f"Standard errors are robust ({covariance.kind.upper()}).")
    elif not fit.settings.penalty.allows_inference:
        notes.append("A penalised fit has no standard errors.")
    if fit.settings.constraints is not None:
        notes.append(_about_constraints(fit))
    if fit.instrument_tests is not None:
        notes += _about_instruments(fit.instrument_tests)
    if (note := response_note(fit)) is not None:
        notes.append(note)
    return notes if fit.has_learned_terms else [*notes, _about_solver(fit)]


def _about_solver(fit: Fit) -> str:
    solver = f"Solver: {fit.solver}"
    if fit.solver == "sgd" and fit.state and fit.state["epochs"] == 1 and fit.converged:
        solver += ", one pass"
    elif fit.iterations is not None:
        outcome = "converged" if fit.converged else "NOT converged"
        solver += f", {outcome} after {counted(fit.iterations, 'iteration')}"
    if fit.digits is not None:
        solver += f"; at least {counted(math.floor(fit.digits), 'digit')} correct"
    return solver + "."


def _about_constraints(fit: Fit) -> str:
    if fit.binding is None:
        return "No constraint binds."
    names = fit.binding.names
    note = f"Binding: {listed(names, most=_LARGEST_TERMS_SHOWN)}."
    if fit.covariance is None:
        return note
    return (
        f"{note} Standard errors take {'them as equalities' if names[1:] else 'it as an equality'}."
    )


def _about_instruments(tests: InstrumentTests) -> Iterator[str]:
    strengths = (
        f"{'unknown' if f is None else format_number(f)} for {quoted(term)}"
        for term, f in tests.first_stage_f.items()
    )
    yield f"First-stage F: {', '.join(strengths)}."
    claims = {
        "no instruments are needed (endogeneity)": tests.endogeneity,
        "the instruments agree (over-identification)": tests.overidentification,
    }
    for claim, test in claims.items():
        if test is not None:
            law = "chi-squared" if test.df_denominator is None else "F"
            statistic = format_number(test.statistic)
            yield f"Test that {claim}: {law} {statistic}, p {p_value(test.p_value)}."


def response_note(fit: Fit) -> str | None:
    """Says so if predictions are of a transformed response."""
    return fit.response.prediction_note(fit.outcome_name, fit.design.response_inputs)
