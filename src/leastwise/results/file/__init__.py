"""The model file: versioned JSON that holds no rows and runs no code. See docs/model-file.md."""

from __future__ import annotations

import os
from typing import Any

from leastwise.losses import Loss
from leastwise.results.file import container, fits, several
from leastwise.results.fit import Fit
from leastwise.results.groups import GroupFits
from leastwise.results.responses import ResponseFits


def save(fit: Fit | GroupFits | ResponseFits, path: str | os.PathLike[str]) -> None:
    if isinstance(fit, ResponseFits):
        container.write(path, several.encode_responses(fit))
    elif isinstance(fit, GroupFits):
        container.write(path, several.encode_groups(fit))
    else:
        container.write(path, fits.encode_fit(fit))


def load(
    path: str | os.PathLike[str], loss: Loss | type[Loss] | None = None
) -> Fit | GroupFits | ResponseFits:
    def decode(content: dict[str, Any]) -> Fit | GroupFits | ResponseFits:
        if "responses" in content:
            return several.decode_responses(content, loss)
        if "groups" in content:
            return several.decode_groups(content, loss)
        return fits.decode_fit(content, loss)

    return container.read(path, decode)
