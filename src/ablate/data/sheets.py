"""Reads CSV files, also after a spreadsheet has saved them."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from ablate.errors import UserError

Names = Sequence[str]
"""The headers that one column may go by."""


def read_columns(
    path: Path, required: Sequence[Names], optional: Sequence[Names] = ()
) -> list[list[str] | None]:
    """Each column's cells, or None for an optional column that is not there."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            # Whatever stands above the header is a title.
            for header in reader:
                if all(_places(header, names) for names in required):
                    rows = [row for row in reader if any(map(str.strip, row)) and row != header]
                    return [_column(path, header, rows, each) for each in (*required, *optional)]
        except csv.Error as error:
            raise UserError(f"{path}, line {reader.line_num}: {error}.") from error
    wanted = " and ".join(f"'{names[0]}'" for names in required)
    raise UserError(f"{path} has no header row with the columns {wanted}.")


def _places(header: list[str], names: Names) -> list[int]:
    def bare(name: str) -> str:
        return re.sub(r"[\W_]", "", name.casefold())

    # The first name is the column's proper one, and wins over the others.
    for wanted in ({bare(names[0])}, set(map(bare, names))):
        if places := [place for place, cell in enumerate(header) if bare(cell) in wanted]:
            return places
    return []


def _column(path: Path, header: list[str], rows: list[list[str]], names: Names) -> list[str] | None:
    places = _places(header, names)
    if len(places) > 1:
        rivals = " and ".join(f"'{header[place]}'" for place in places)
        raise UserError(f"In {path}, both {rivals} could be the {names[0]}. Name one '{names[0]}'.")
    if not places:
        return None
    for row in rows:
        if any(map(str.strip, row[len(header) :])):
            raise UserError(f"In {path}, a row has more cells than the header: {', '.join(row)}")
        if places[0] >= len(row) or not row[places[0]].strip():
            raise UserError(f"In {path}, a row has no {header[places[0]]}: {', '.join(row)}")
    return [row[places[0]].strip() for row in rows]
