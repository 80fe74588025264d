"""What a report says of a model in words, and the few figures that it leads with."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leastwise.diagnostics.finding import percent
from leastwise.errors import counted, listed, quoted
from leastwise.links import IDENTITY
from leastwise.report.cells import format_number
from leastwise.report.generalisation import Generalisation
from leastwise.report.plots.subject import Subject
from leastwise.responses.metrics import METRICS


@dataclass(frozen=True, eq=False)
class Story:
    subject: Subject
    errors: Generalisation
    doubts: int

    def paragraphs(self) -> list[str]:
        groups = [
            [self._fit_sentence(), self._test_error_sentence()],
            [self._inputs_sentence(), self._slope_sentence()],
            [self._findings_sentence()],
        ]
        return [" ".join(filter(None, group)) for group in groups if any(group)]

    def headlines(self) -> list[tuple[str, str]]:
        fit, examination, test = self.subject.fit, self.subject.examination, self.errors.test
        used = int(np.count_nonzero(np.nan_to_num(fit.estimates)))
        size = "coefficient in use" if used == 1 else "coefficients in use", f"{used:,}"
        if fit.has_learned_terms and fit.learning:
            size = "inputs and pairs", f"{len(fit.learning.importance):,}"
        elif fit.mixed:
            size = "effective degrees of freedom", f"{fit.mixed.edf:,.1f}"
        found = [("rows fitted", f"{fit.census.rows:,}"), size]
        if len(fit.response.labels) == 2 and examination.roc:
            found.append((f"AUC {self._examined_rows_label}", f"{examination.roc[0].auc:.3f}"))
        elif fit.response.has_residuals and fit.statistics.r_squared is not None:
            found.append(("R-squared", f"{fit.statistics.r_squared:.3f}"))
        if test is not None:
            label = (
                "error"
                if self.errors.metric == "error"
                else METRICS[self.errors.metric].shown_title
            )
            found.append((f"{label} {self._test_rows_label}", self._format_error(test)))
            if (straight := self.errors.straight) is not None:
                found.append((f"{label} with no curves or pairs", self._format_error(straight)))
        return found

    def error_table(self) -> tuple[list[str], list[list[str]]]:
        errors, metric = self.errors, self.errors.metric
        cases = [
            (self._test_rows_label.capitalize(), errors.test, errors.std_error),
            (self._examined_rows_label.capitalize(), errors.train, None),
            ("Held out, with no curves or pairs", errors.straight, None),
        ]
        if self._baseline is not None:
            cases.append((f"Always guessing {self._guess}", self._baseline, None))
        root_title = METRICS[metric].root_title
        spell = _share if metric == "error" else format_number
        rows = [
            [label, spell(value), "" if error is None else spell(error)]
            + ([spell(METRICS[metric].shown(value))] if root_title else [])
            for label, value, error in cases
            if value is not None
        ]
        title = "misclassified" if metric == "error" else self._metric_title
        return ["", title, "std error", *([root_title] if root_title else [])], rows

    @property
    def _metric_title(self) -> str:
        return METRICS[self.errors.metric].title

    @property
    def _test_rows_label(self) -> str:
        return "on held-out rows" if self.errors.is_held_out else "on these rows"

    @property
    def _examined_rows_label(self) -> str:
        return "on the rows fitted" if self.subject.examination.is_training else "on these rows"

    @property
    def _guess(self) -> str:
        if self.errors.baseline is not None:
            return "the same" if self.subject.fit.learning else "without the terms"
        return self._constant_guess[0]

    @property
    def _baseline(self) -> float | None:
        """The error of a model with no inputs."""
        response = self.subject.fit.response
        if self.errors.baseline is not None or self.errors.metric != response.plain_metric:
            return self.errors.baseline
        return self._constant_guess[1]

    @property
    def _constant_guess(self) -> tuple[str, float | None]:
        fit = self.subject.fit
        return fit.response.constant_guess(self.subject.examination.scores, fit.design.has_constant)

    def _format_error(self, error: float) -> str:
        if self.errors.metric == "error":
            return _share(error)
        return _amount(METRICS[self.errors.metric].shown(error))

    def _fit_sentence(self) -> str:
        subject, fit = self.subject, self.subject.fit
        name, rows = quoted(subject.response.name), counted(fit.census.rows, "row")
        if subject.class_names:
            classes = listed(subject.class_names, most=4, joiner="or")
            return f"The model learned from {rows} whether {name} is {classes}."
        share = fit.statistics.r_squared
        if (within := fit.statistics.within_r_squared) is not None and fit.design.width:
            return (
                f"Of the variation in {name} that the effects of {listed(fit.absorbed or ())} "
                f"leave in {rows}, the terms account for {percent(max(within, 0.0))}."
            )
        if not (fit.design.width or fit.design.effect_inputs):
            return f"The model has no inputs: it predicts the same {name} for each of {rows}."
        if share is None or not fit.design.has_constant:
            return f"The model learned to predict {name} from {rows}."
        share_in_words = "all" if share >= 1 else percent(max(share, 0.0))
        return f"The model accounts for {share_in_words} of the variation in {name} over {rows}."

    def _test_error_sentence(self) -> str:
        test, baseline = self.errors.test, self._baseline
        if test is None:
            return ""
        verbs = {"error": "misclassifies", "mse": "typically misses by"}
        article = "an" if self._metric_title.startswith("a") else "a"
        verb = verbs.get(self.errors.metric, f"has {article} {self._metric_title} of")
        text = f"{self._test_rows_label.capitalize()} it {verb} {self._format_error(test)}"
        design = self.subject.fit.design
        if baseline is None or not (design.width or design.groupings):
            return text + "."
        guessing = f"always guessing {self._guess}"
        if test >= baseline:
            return f"{text}, which is no better than {guessing} ({self._format_error(baseline)})."
        text += f", against {self._format_error(baseline)} for {guessing}"
        if (straight := self.errors.straight) is not None:
            text += f" and {self._format_error(straight)} with no curves or pairs"
        return text + "."

    def _inputs_sentence(self) -> str:
        fit = self.subject.fit
        if fit.has_learned_terms and fit.learning:  # as its table has them
            ranked = list(fit.learning.importance)
        else:
            ranked = self.subject.strongest_inputs
        if len(ranked) < 2:
            return ""
        then = listed(ranked[1:3])
        return f"Its predictions depend most on {quoted(ranked[0])}, and then on {then}."

    def _slope_sentence(self) -> str:
        """Of the strongest input that enters the model as it is, and only so."""
        fit = self.subject.fit
        ratio = fit.response.ratio_subject(fit.loss)
        is_direct = fit.response.has_residuals and fit.loss.mean_link == IDENTITY
        if fit.loss.outputs_with_columns > 1 or not (ratio or is_direct):
            return ""
        plain = (name for name in self.subject.strongest_inputs[:3] if self._is_plain(name))
        if (name := next(plain, None)) is None:
            return ""
        place, table = fit.terms.index(name), fit.table()
        values = np.array([table[key][place] for key in ("estimate", "conf_low", "conf_high")])
        if not (fit.converged and values[0]) or (ratio and np.nanmax(np.abs(values)) > 20):
            return ""
        if ratio:
            values = np.exp(values)
            change = f"{values[0]:.4g} times {ratio}"
            ends = [f"{end:.4g}" for end in values[1:]]
        else:
            direction = "higher" if values[0] > 0 else "lower"
            values = np.r_[abs(values[0]), np.sort(values[1:] * np.sign(values[0]))]
            change = f"{quoted(self.subject.response.name)} {direction} by {_amount(values[0])}"
            ends = [_amount(end) for end in values[1:]]
        interval = "" if np.isnan(values[1]) else f" (95% interval {ends[0]} to {ends[1]})"
        start = "Other inputs being equal, one" if self.subject.inputs.names[1:] else "One"
        return f"{start} more unit of {quoted(name)} goes with {change}{interval}."

    def _is_plain(self, name: str) -> bool:
        terms = [term.name for term in self.subject.fit.design.terms if name in term.inputs]
        is_offset = any(name in one.inputs for one in self.subject.fit.design.offsets)
        if self.subject.fit.has_learned_terms:
            terms += [one.name for one in self.subject.fit.design.groupings if name in one.inputs]
        return terms == [name] and not is_offset and name in self.subject.inputs.numbers

    def _findings_sentence(self) -> str:
        if not self.doubts:
            return ""
        verb = "is" if self.doubts == 1 else "are"
        return f"There {verb} {counted(self.doubts, 'finding')} to read before you rely on it."


def _amount(value: float) -> str:
    """Three digits, or a whole number with its thousands marked."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else format_number(value, 3)


def _share(value: float) -> str:
    return f"{value:.1%}" if value >= 0.01 or not value else f"{100 * value:.2g}%"
