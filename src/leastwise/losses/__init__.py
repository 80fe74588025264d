"""The losses, one to a file, and the table that finds them by name."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from leastwise.errors import DataError, UsageError, listed, nearest, option, quoted
from leastwise.losses.base import Loss
from leastwise.losses.exponential import Exponential
from leastwise.losses.logistic import Logistic
from leastwise.losses.multinomial import Multinomial
from leastwise.losses.squared import Squared, SquaredOnClasses

__all__ = ["LOSSES", "Loss", "Squared", "classifies", "get_loss"]

LOSSES: dict[str, type[Loss]] = {
    "squared": Squared,
    "logistic": Logistic,
    "exponential": Exponential,
    "multinomial": Multinomial,
}


def classifies(loss: str | Loss) -> bool:
    """Whether this loss takes a response of numbers as classes. An unknown one is refused."""
    return loss != "auto" and _instance(loss).classifies


def get_loss(
    loss: str | Loss,
    n_classes: int | None,
    response: str = "y",
    classes: Sequence[object] = (),
) -> Loss:
    """The loss for a response of `n_classes` classes, or of numbers. The rest is for messages."""
    if loss == "auto":
        loss = "squared" if n_classes is None else "multinomial" if n_classes > 2 else "logistic"
    found = _instance(loss)
    if n_classes is None:
        if found.classifies:
            raise UsageError(
                f"the loss {quoted(found.name)} needs classes, but {quoted(response)} is taken as "
                f"numbers.\nWrite C({response}), or pass {option('loss', 'squared')}."
            )
        return found
    shown = f" ({listed(classes)})" if len(classes) else ""
    if n_classes < 2:
        raise DataError(
            f"the response {quoted(response)} has only one class{shown}.\n"
            "A classifier needs rows of at least two classes."
        )
    if n_classes > (found.most_classes or n_classes):
        raise DataError(
            f"the loss {quoted(found.name)} is for two classes, but {quoted(response)} has "
            f"{n_classes:,}{shown}.\nCorrect the labels, or pass {option('loss', 'multinomial')}."
        )
    found = SquaredOnClasses() if type(found) is Squared else copy.copy(found)
    vars(found)["n_classes"] = n_classes  # a user's loss may be a frozen dataclass
    return found


def _instance(loss: str | Loss) -> Loss:
    if isinstance(loss, Loss):
        return loss
    if not isinstance(loss, str):
        raise UsageError(
            f"{quoted(loss)} is not a loss.\n"
            "Pass a name, or an instance of your own subclass of leastwise.Loss."
        )
    if loss not in LOSSES:
        raise UsageError(f"there is no loss {quoted(loss)}.\n{nearest(loss, ['auto', *LOSSES])}")
    return LOSSES[loss]()
