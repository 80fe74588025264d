"""The pictures of a report: which ones, what to say under each, and their form in the page."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from leastwise.errors import LeastwiseError
from leastwise.report.plots import (
    classes,
    coefficients,
    curves,
    descent,
    errors,
    events,
    groups,
    shapes,
    surfaces,
    survival,
)
from leastwise.report.plots.shape_values import Shapes
from leastwise.report.plots.subject import Subject
from leastwise.report.plots.suitability import suits
from leastwise.results import Fit

_MOST_EFFECTS, _MOST_GROUP_EFFECTS = 2, 6
_MOST_BYTES = 1_500_000
_SPARED_BYTES = 300_000  # by a learned model, which has no table of coefficients
# Lines and letters stay vectors, in the reader's own fonts. Only crowds of dots become pixels.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "leastwise", "svg.image_inline": True}
_DOTS_PER_INCH = 130

_CAPTIONS = {
    "events": "Each estimate is measured from the reference. Before an event, hope for none.",
    "survival": "Each group's fitted curve should run through the steps that its rows show.",
    "curve": "What the model predicts along its input. It should follow the rows from end to end.",
    "boundary": "Each shaded region is given to one class. A row in another's region is an error.",
    "plane": "The surface should have as many rows above it as below it, in every part.",
    "effect": "How the prediction moves with this input while the others stay at typical values.",
    "random_effects": "Levels with few rows are drawn towards zero, and have wide intervals.",
    "shape": "",
    "cross_validation": "Where the curve is flat, a simpler model does as well as the best.",
    "stages": "What the curves, and then the pairs, gained on rows that they had not seen.",
    "paths": "Terms that leave zero early, and stay away from it, carry the prediction.",
    "coefficients": "Further from zero is a stronger effect; an interval across zero may be none.",
    "observed": "The closer the rows lie to the dashed line, the better the predictions.",
    "confusion": "The diagonal is classified rightly. Darker cells hold more of a true class.",
    "residuals": "Hope for a level band. A bend is a missed curve; a funnel is unequal spread.",
    "qq": "Ends that leave the line mean more large errors than prediction intervals allow for.",
    "roc": "The nearer to the top left corner, the better the model ranks the rows.",
    "calibration": "On the dashed line, a class given 70% turns up 70% of the time.",
    "influence": "Rows far right and far from zero pull hardest. A distance near 1 is large.",
    "history": "A loss that has levelled off has gone as low as this solver will take it.",
}


@dataclass(frozen=True)
class Illustration:
    title: str
    caption: str
    source: str  # a data URL
    width: int
    height: int

    @classmethod
    def of(cls, figure: Figure, caption: str) -> Illustration:
        image = io.BytesIO()
        with matplotlib.rc_context(_SVG):
            blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(image, format="svg", dpi=_DOTS_PER_INCH, metadata=blank)
        source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
        width, height = (round(96 * inches) for inches in figure.get_size_inches())
        return cls(figure.get_suptitle(), caption, source, width, height)


@dataclass(frozen=True)
class Gallery:
    pictures: list[Illustration]
    notes: list[str]  # on those that could not be shown


def galleries(subject: Subject) -> tuple[Gallery, Gallery]:
    """The model's curves and pairs, where the rows shaped them; and the other pictures."""
    others = _gallery(_pictures_to_draw(subject), _MOST_BYTES)
    if not _shows_shapes(subject.fit):
        return Gallery([], []), others
    found = Shapes(subject.fit, subject.examination.typical)
    chosen, notes = shapes.telling_panels(found)
    if _shows_random_effects(subject.fit):
        chosen = [one for one in chosen if not found.is_of_groups(one)]
    draws = shapes.pictures(subject, list(map(found.shape, chosen)))
    room = _MOST_BYTES - sum(len(one.source) for one in others.pictures)
    if subject.fit.has_learned_terms:
        room += _SPARED_BYTES
    own = _gallery((("shape", partial(draw, None)) for draw in draws), room)
    return Gallery(own.pictures, notes + own.notes), others


def _shows_shapes(fit: Fit) -> bool:
    is_shaped = fit.design.has_smooths or fit.learning is not None
    return is_shaped and fit.means is not None and suits("shapes", fit)


def _shows_random_effects(fit: Fit) -> bool:
    """To `learn` they are only a way to shrink a category."""
    return suits("random_effects", fit) and fit.learning is None


def _gallery(pictures: Iterator[tuple[str, Callable[[], Figure]]], room: int) -> Gallery:
    shown, excuses = [], []
    for kind, draw in pictures:
        try:
            exhibit = Illustration.of(draw(), _CAPTIONS[kind])
        except LeastwiseError as fault:
            excuses.append(f"One picture is left out: {str(fault).splitlines()[0]}")
            continue
        if len(exhibit.source) > room:
            excuses.append(f"“{exhibit.title}” is left out, to keep this page small.")
            continue
        shown.append(exhibit)
        room -= len(exhibit.source)
    return Gallery(shown, excuses)


def _pictures_to_draw(subject: Subject) -> Iterator[tuple[str, Callable[[], Figure]]]:
    fit = subject.fit

    def suitable(**pictures: Callable[[Subject], Figure]) -> list[tuple[str, Callable[[], Figure]]]:
        return [
            (name, partial(draw, subject)) for name, draw in pictures.items() if suits(name, fit)
        ]

    if suits("events", fit):
        yield "events", partial(events.over_time, fit)
    yield from suitable(survival=survival.curves)
    yield from suitable(curve=curves.curve, boundary=surfaces.boundary, plane=surfaces.plane)
    if fit.selection is not None and suits("cross_validation", fit):
        kind = "stages" if fit.selection.method == "learn" else "cross_validation"
        yield kind, partial(coefficients.cross_validation, fit.selection)
    if fit.selection is not None and suits("paths", fit):
        yield "paths", partial(coefficients.paths, fit.selection)
    if suits("effect", fit) and not (suits("curve", fit) or _shows_shapes(fit)):
        fixed = subject.inputs.of_groups(()).names
        for name in [one for one in subject.strongest_inputs if one in fixed][:_MOST_EFFECTS]:
            yield "effect", partial(curves.effect, subject, name)
    if _shows_random_effects(fit):
        for coded, column in groups.varying_terms(fit)[:_MOST_GROUP_EFFECTS]:
            yield "random_effects", partial(groups.picture(fit, coded, column), None)
    of_predictions = {"confusion": classes.confusion, "observed": errors.observed_against_fitted}
    for name in of_predictions.keys() & fit.response.pictures:
        yield name, partial(of_predictions[name], subject)
    yield from suitable(roc=classes.roc, calibration=classes.calibration)
    if fit.response.has_residuals:
        yield from suitable(residuals=errors.residuals, qq=errors.qq)
    if subject.examination.is_training:
        yield from suitable(influence=errors.influence)
    if suits("coefficients", fit):
        # Counts of words share a unit already, and standardising would favour the rarest.
        by_spread = not fit.design.is_wide
        yield "coefficients", partial(coefficients.estimates, fit, by_spread)
    if suits("history", fit) and (fit.solver in ("gd", "sgd") or not fit.converged):
        yield "history", partial(descent.history, [descent.Run.of_fit(fit)])
