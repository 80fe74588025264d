"""The conditional logit, for matched sets. Its sums are in `objective/matched_sets.py`."""

from __future__ import annotations

from leastwise.arrays import Floats, Mask
from leastwise.losses.base import Form
from leastwise.losses.partial import PartialLikelihood


class ConditionalLogit(PartialLikelihood):
    """−log of the chance that just these rows of a set are its cases, given how many are."""

    name = "conditional_logit"
    forms = (Form.MATCHED,)
    model_title = "Conditional logistic regression"
    exponentiated_title = "odds ratio"
    response_range = "1 for a case and 0 for a control"
    objective = "leastwise.objective.matched_sets:MatchedObjective"
    compared_rows = "the others of its set"
    monotone_example = "a level has only cases, or only controls"

    def admits(self, y: Floats) -> Mask:
        is_binary: Mask = (y == 0) | (y == 1)
        return is_binary
