"""The whole inquiry: one refit, whose rows then serve every question."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.answers.refits import Refits
from leastwise.answers.robustness.clusters import by_cluster
from leastwise.answers.robustness.focus import Focus
from leastwise.answers.robustness.record import CoefficientTest, Sensitivity
from leastwise.answers.robustness.rows import without_rows
from leastwise.answers.robustness.terms import omitted_variable, without_terms
from leastwise.answers.wald import covariance_of
from leastwise.dataset import Given
from leastwise.dataset.array_values import as_array, label_codes
from leastwise.dataset.reopening import source_for
from leastwise.dataset.roles import cluster_ways
from leastwise.errors import LeastwiseError, UsageError, listed, quoted
from leastwise.fitting.inference import make_fit
from leastwise.formula.language.hypotheses import place_of
from leastwise.formula.language.syntax import Name
from leastwise.results import Fit, Settings

if TYPE_CHECKING:
    from distributed import Client


def examine_coefficient(
    fit: Fit,
    term: str,
    given: Given,
    cluster: Any = None,
    batch_rows: int | None = None,
    client: Client | None = None,
) -> Sensitivity:
    """`cluster` is a column, or an array, for a model that has no clusters of its own."""
    covariance_of(fit)
    if parts := fit.design.penalised_parts:
        raise UsageError(
            f"this inquiry takes rows as independent and terms as unpenalised, which {parts} are "
            "not.\nMake it of a like model, with ns(x, 4) for a smooth, and a grouping absorbed "
            "or as the cluster."
        )
    if fit.settings.strata is not None:
        raise UsageError(
            "this inquiry leaves out and resamples rows and clusters without regard to strata.\n"
            "Make it of the same fit without strata."
        )
    name, roles = _coefficient(fit, term), fit.settings.roles
    labels: list[Sequence[object]] = []
    own = fit.settings.ways
    if fit.design.formula:
        named = Settings(cluster=cluster).ways
        if any("+" in way for way in named):
            given = replace(given, data=source_for(fit.design, given.data, rereadable=True))
            named = cluster_ways(named, given.data.header(fit.design.response_inputs))
        if own and named and list(named) != list(own):
            raise UsageError(
                f"the model is clustered by {listed(own)} already.\nLeave out cluster."
            )
        own, absorbed = own or named, fit.design.absorbed
        plain = [it for it in absorbed if all(isinstance(one.node, Name) for one in it.factors)]
        categories = ["^".join(one.inputs[0] for one in it.factors) for it in plain]
        ways = list(dict.fromkeys([*own, *categories]))
    else:
        ways = []
        if cluster is not None:
            given = replace(given, roles={**given.roles, "cluster": cluster})
            columns = np.atleast_2d(as_array(cluster, "cluster").T)
            labels = [label_codes(one)[1] for one in columns]
            ways = [f"cluster {j + 1}" for j in range(len(columns))] if labels[1:] else ["cluster"]
        own = ways
    refits = Refits.of(fit, given, roles | ({"cluster": ways} if ways else {}), batch_rows, client)
    again, estimate = refits.refit_and_verify(fit.settings.classical)
    focus = Focus(name, refits, ways, len(own), replace(fit, products=again.products), estimate)
    left_out: list[str] = []
    found = without_terms(focus, left_out) | by_cluster(focus, labels, left_out)
    covariances = dict(_covariances(focus))
    if jackknife := found.pop("jackknife", None):
        covariances[f"jackknife by {found['clusters'].column}"] = jackknife
    if fit.response.predicts_within_sets:
        left_out.append("The rows that matter most, since a matched set counts as a whole.")
    else:
        found |= without_rows(focus, left_out)
    found |= omitted_variable(focus, left_out)
    found |= vars(CoefficientTest.of(fit.table(), focus.place))
    return Sensitivity(
        name, fit.census.rows, focus.value, **found, covariances=covariances, left_out=left_out
    )


def _coefficient(fit: Fit, term: str) -> str:
    """Its name as the fit spells it. A category with one coefficient stands for that."""
    if not isinstance(term, str):
        raise UsageError(
            "the name of a coefficient comes first, and then the data.\n"
            f"Write robustness({quoted(fit.terms[-1])}, data)."
        )
    scores = fit.loss.outputs_with_columns
    single = {t.name: t.columns[0] for t in fit.design.terms if len(t.columns) * scores == 1}
    place = place_of(fit.design.names[single[term]] if term in single else term, fit.terms)
    if np.isnan(fit.estimates[place]):
        raise UsageError(f"the fit dropped {quoted(term)}.\nIts warnings say why.")
    if fit.binding and fit.binding.is_fixed[fit.places[place]]:
        raise UsageError(
            f"the constraints fix {quoted(term)}, so it has no error to examine.\n"
            "Fit without them to see what the rows say of it."
        )
    return fit.terms[place]


def _covariances(focus: Focus) -> Iterator[tuple[str, CoefficientTest]]:
    fit, base = focus.fit, focus.fit.settings.classical
    choices: list[tuple[str, Settings, list[int]]] = [("classical", base, [])]
    has_one_variance = fit.statistics.dispersion == 1 and fit.loss.outputs == 1
    if has_one_variance and fit.response.may_be_overdispersed:
        choices.append(("quasi", replace(base, cov="quasi"), []))
    kinds = ["hc1", "hc3"] if fit.has_leverages else ["hc1"]
    if fit.settings.cov in ("hc0", "hc2"):
        kinds.append(fit.settings.cov)
    choices += [(kind, replace(base, cov=kind), []) for kind in kinds]
    sets = [[way] for way in range(len(focus.ways))]
    sets += [list(range(count)) for count in {focus.own_ways, min(len(sets), 2)} if count > 1]
    for ways in sets:
        names = [focus.ways[way] for way in ways]
        choices.append((f"clustered by {' and '.join(names)}", replace(base, cluster=names), ways))
    if fit.settings.cov == "newey-west":
        choices.append(("newey-west", fit.settings, []))
    for title, settings, ways in choices:
        try:
            under = make_fit(focus.clustered_by(ways), fit.design, fit.census, settings)
        except LeastwiseError:  # such as hc3 for three classes, or a single cluster
            continue
        if under.covariance is not None:
            title = under.covariance.kind if title == "classical" else title
            yield title, CoefficientTest.of(under.table(), focus.place)
