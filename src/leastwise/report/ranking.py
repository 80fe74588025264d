"""The candidates of a selection, as text."""

from __future__ import annotations

from leastwise.model.selected import Selection
from leastwise.report.text import paragraphs, table
from leastwise.report.wording import figure


def path_table(selection: Selection) -> list[str]:
    rows = [
        [
            f"{row['size']}{' *' * row['chosen']}",
            "" if row["score"] is None else figure(row["score"]),
        ]
        for row in selection.rows()
    ]
    note = f"Chosen by {selection.method}. Any standard errors ignore that choice."
    return [*table(["size", selection.criterion], rows), *paragraphs([note])]
