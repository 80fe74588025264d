"""The losses, one to a file, and the table that finds them by name."""

from __future__ import annotations

import copy
import functools
import pkgutil
from collections.abc import Sequence

import numpy as np

from leastwise.errors import DataError, UsageError, listed, option, quoted
from leastwise.losses.base import Loss
from leastwise.losses.parametric import Parametric
from leastwise.losses.squared import Squared, SquaredOnClasses

__all__ = ["LOSSES", "Loss", "Squared", "get_loss", "loss_class", "named_loss"]

# By the name of the class, so that a fit imports its own loss alone.
LOSSES = {
    "squared": "leastwise.losses.squared:Squared",
    "huber": "leastwise.losses.huber:Huber",
    "quantile": "leastwise.losses.quantile:Quantile",
    "poisson": "leastwise.losses.poisson:Poisson",
    "negative_binomial": "leastwise.losses.negative_binomial:NegativeBinomial",
    "gamma": "leastwise.losses.gamma:Gamma",
    "tweedie": "leastwise.losses.tweedie:Tweedie",
    "logistic": "leastwise.losses.logistic:Logistic",
    "probit": "leastwise.losses.probit:Probit",
    "cloglog": "leastwise.losses.cloglog:Cloglog",
    "exponential": "leastwise.losses.exponential:Exponential",
    "hinge": "leastwise.losses.hinge:Hinge",
    "multinomial": "leastwise.losses.multinomial:Multinomial",
    "ordinal": "leastwise.losses.ordinal:Ordinal",
    "ordinal_probit": "leastwise.losses.ordinal:OrdinalProbit",
    "tobit": "leastwise.losses.location_scale:Tobit",
    "weibull": "leastwise.losses.location_scale:Weibull",
    "lognormal": "leastwise.losses.location_scale:Lognormal",
    "cox": "leastwise.losses.cox:Cox",
    "conditional_logit": "leastwise.losses.conditional_logit:ConditionalLogit",
    "zero_inflated_poisson": "leastwise.losses.zeros:ZeroInflated",
    "zero_inflated_negative_binomial": "leastwise.losses.zeros:ZeroInflatedNegativeBinomial",
    "hurdle_poisson": "leastwise.losses.zeros:Hurdle",
    "hurdle_negative_binomial": "leastwise.losses.zeros:HurdleNegativeBinomial",
}


@functools.cache
def loss_class(name: str) -> type[Loss]:
    kind: type[Loss] = pkgutil.resolve_name(LOSSES[name])
    return kind


def named_loss(loss: str | Loss) -> Loss | None:
    """The loss that a user's argument stands for; None for "auto"."""
    if isinstance(loss, Loss):
        return loss
    if not isinstance(loss, str):
        raise UsageError(
            f"{quoted(loss)} is not a loss.\n"
            "Pass a name, or an instance of your own subclass of leastwise.Loss."
        )
    name, keyword, inside = loss, None, None
    if loss not in ("auto", *LOSSES):
        from leastwise.losses.spellings import read_loss

        name, keyword, inside = read_loss(loss, ["auto", *LOSSES])
    if name == "auto":
        return None
    kind = loss_class(name)
    if inside is None or not inside.strip():
        return kind()
    if not issubclass(kind, Parametric):
        raise UsageError(f"the loss {quoted(name)} has no parameter.\nLeave out the brackets.")
    try:
        value = float(inside) if kind.parameter_name.startswith(keyword or "") else np.nan
    except ValueError:
        value = np.nan
    return kind(value)


def get_loss(
    loss: str | Loss, n_classes: int | None, response: str = "y", classes: Sequence[object] = ()
) -> Loss:
    """The loss for a response of `n_classes` classes, or of numbers. The rest is for messages."""
    usual = "squared" if n_classes is None else "multinomial" if n_classes > 2 else "logistic"
    found = named_loss(loss) or loss_class(usual)()
    shown = f" ({listed(classes)})" if len(classes) else ""
    if n_classes is None:
        if found.classifies and not found.takes_shares:
            raise UsageError(
                f"the loss {quoted(found.name)} needs classes, but {quoted(response)} is taken as "
                f"numbers.\nWrite C({response}), or pass {option('loss', 'squared')}."
            )
    elif found.most_classes == 0:
        raise DataError(
            f"the loss {quoted(found.name)} needs numbers, but {quoted(response)} holds classes"
            f"{shown}.\nGive it as numbers, or pass {option('loss', 'auto')}."
        )
    elif n_classes < 2:
        raise DataError(
            f"the response {quoted(response)} has only one class{shown}.\n"
            "A classifier needs rows of at least two classes."
        )
    elif n_classes > (found.most_classes or n_classes):
        raise DataError(
            f"the loss {quoted(found.name)} is for two classes, but {quoted(response)} has "
            f"{n_classes:,}{shown}.\nCorrect the labels, or pass {option('loss', 'multinomial')}."
        )
    if n_classes != found.n_classes:
        found = SquaredOnClasses() if type(found) is Squared else copy.copy(found)
        vars(found)["n_classes"] = n_classes  # a user's loss may be a frozen dataclass
    return found
