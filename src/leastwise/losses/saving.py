"""A loss in a model file. The file holds no code, so a user's own class must be found again."""

from __future__ import annotations

from collections.abc import Iterator, Sized
from typing import Any, NoReturn

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import UsageError, quoted
from leastwise.links import IDENTITY, Link, Unknown
from leastwise.losses import LOSSES, Loss, get_loss, loss_class, named_loss
from leastwise.losses.base import Plain
from leastwise.losses.parametric import Parametric
from leastwise.saved import decode, encode, typed

# A user's `mean` at these scores is saved, so that no other function can pass for it.
_PROBES = np.array([-1.5, 0.25, 2.0])


class WrongLoss(UsageError):
    """The loss that was given to `load` is not the one that was saved."""


def saved_loss(loss: Loss) -> dict[str, Any]:
    if isinstance(loss, _AbsentLoss):
        return loss.saved
    parameters = loss.saved_parameters()
    if loss.name in LOSSES and isinstance(loss, loss_class(loss.name)):
        saved = {"name": loss.spelling(), "parameters": parameters, "class": None, "means": None}
        return saved if (state := loss.saved_state()) is None else saved | {"state": state}
    # Only a loss whose every attribute is saved can be made again from its class.
    is_whole = parameters.keys() >= vars(loss).keys() - {"n_classes"}
    place = _import_path(type(loss)) if is_whole else ""
    return {
        "name": loss.name,
        "parameters": parameters,
        "class": place,
        "means": encode(_probed_means(loss)),
    }


def restored_loss(saved: dict[str, Any], classes: Sized | None, given: object) -> Loss:
    name, parameters = typed(saved["name"], str), typed(saved["parameters"], dict)
    count = None if classes is None else len(classes)
    if typed(saved["class"], str | None) is None:
        if given is not None:
            raise WrongLoss(f"this model has the loss {quoted(name)} built in.\nLeave loss out.")
        loss = named_loss(name)
        if isinstance(loss, Parametric):
            loss = loss.with_saved_parameters(
                {key: typed(value, float) for key, value in parameters.items()}
            )
        return get_loss(loss or name, count).with_state(saved.get("state"))
    means = None if saved["means"] is None else decode(saved["means"], len(_PROBES), gaps=True)
    defined = [kind for kind in _subclasses(Loss) if _import_path(kind) == saved["class"]]
    for one in reversed(defined) if given is None else [given]:
        if isinstance(one, type) and issubclass(one, Loss) and saved["class"]:
            one = object.__new__(one)
            vars(one).update(parameters)
        if isinstance(one, Loss) and one.name == name and _is_same(one, parameters, means, count):
            return get_loss(one, count)
    if given is not None:
        shown = ", ".join(f"{key}={value!r}" for key, value in parameters.items())
        raise WrongLoss(
            f"this model was fitted with the loss {quoted(f'{name}({shown})')}, and the one given "
            "differs.\nPass an instance that is the same, with the same `mean`."
        )
    return get_loss(_AbsentLoss(saved), count)


def _is_same(
    loss: Loss, parameters: dict[str, Plain], means: Floats | None, count: int | None
) -> bool:
    own = _probed_means(get_loss(loss, count))
    if own is None or means is None:
        is_alike = own is means
    else:
        is_alike = np.allclose(own, means, rtol=1e-12, atol=0, equal_nan=True)
    return is_alike and loss.saved_parameters().items() >= parameters.items()


def _probed_means(loss: Loss) -> Floats | None:
    if not loss.overrides("mean") or loss.n_classes:
        return None
    with np.errstate(all="ignore"):
        means = np.asarray(loss.mean(_PROBES), dtype=np.float64)
    return np.where(np.isfinite(means), means, np.nan)


def _import_path(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _subclasses(kind: type) -> Iterator[type]:
    one: type
    for one in kind.__subclasses__():
        yield one
        yield from _subclasses(one)


class _AbsentLoss(Loss):
    """Stands for a user's loss whose class is not at hand. A score does not need it."""

    most_classes = None

    def __init__(self, saved: dict[str, Any]) -> None:
        self.name, self.saved = saved["name"], saved

    def value(self, *arguments: Floats) -> NoReturn:
        raise UsageError(
            f"this needs the loss {quoted(self.name)}, and a model file holds no code.\n"
            "In Python, pass yours: leastwise.load(path, loss=...)."
        )

    derivative = value  # type: ignore[assignment]

    def mean(self, scores: Floats) -> Floats:
        return scores if self.saved["means"] is None else self.value()

    @property
    def mean_link(self) -> Link:
        return IDENTITY if self.saved["means"] is None else Unknown(self.mean)

    def saved_parameters(self) -> dict[str, Plain]:
        return dict(self.saved["parameters"])
