"""Linear models from a formula and a file of any size.

    import leastwise as lw

    model = lw.fit("log(price) ~ log(area) + town", "sales.csv")
    model.predict("listings.csv")

The names in `__all__`, and `leastwise.estimators`, are public. Every other module is private.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from leastwise.errors import DataError, LeastwiseError, LeastwiseWarning, UsageError

if TYPE_CHECKING:
    from leastwise.api.answers import compare, table
    from leastwise.api.fitting import fit, fit_arrays, load, merge
    from leastwise.api.groups import Groups
    from leastwise.api.minimum import minimize
    from leastwise.api.model import Model
    from leastwise.api.responses import Responses
    from leastwise.api.rolling import plot_rolling, rolling
    from leastwise.api.selection import cross_validate, learn, select
    from leastwise.losses import Loss
    from leastwise.solvers import GD, SGD, Constant, Halving, Harmonic
    from leastwise.sources import scan

__all__ = [
    "GD",
    "SGD",
    "Constant",
    "DataError",
    "Groups",
    "Halving",
    "Harmonic",
    "LeastwiseError",
    "LeastwiseWarning",
    "Loss",
    "Model",
    "Responses",
    "UsageError",
    "compare",
    "cross_validate",
    "fit",
    "fit_arrays",
    "learn",
    "load",
    "merge",
    "minimize",
    "plot_rolling",
    "rolling",
    "scan",
    "select",
    "table",
]

# Imported on a name's first use, so that `leastwise --help` imports none of them.
_NAMES_BY_MODULE = {
    "sources": "scan",
    "losses": "Loss",
    "solvers": "GD SGD Constant Halving Harmonic",
    "api.minimum": "minimize",
    "api.model": "Model",
    "api.groups": "Groups",
    "api.responses": "Responses",
    "api.fitting": "fit fit_arrays load merge",
    "api.answers": "compare table",
    "api.rolling": "rolling plot_rolling",
    "api.selection": "cross_validate learn select",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module_name, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                module = importlib.import_module(f"{__name__}.{module_name}")
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
