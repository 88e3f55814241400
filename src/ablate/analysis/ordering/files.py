"""Reads confusion matrices and their labels, as programs and spreadsheets save them."""

import csv
import io
import json
import math
from pathlib import Path

import numpy as np
from numpy import ndarray

from ablate.errors import UserError

MOST_CLASSES = 5000
MOST_BYTES = 30 * MOST_CLASSES**2
LABEL_HEADERS = ("label", "labels", "class", "classes", "name", "names", "class_name")


def read_matrix(path: Path) -> tuple[ndarray, list[str] | None]:
    """With the labels, if the file has any."""
    readers = {
        ".json": _from_json,
        ".npy": _from_npy,
        **dict.fromkeys((".csv", ".tsv", ".txt"), _from_csv),
    }
    if path.suffix.lower() not in readers:
        raise UserError(f"{path} should end in {', '.join(readers)}.")
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path} is too large for a matrix of at most {MOST_CLASSES:,} classes.")
    try:
        values, labels = readers[path.suffix.lower()](path)
        matrix = np.array(values, np.float64)
    except (ValueError, TypeError, EOFError, csv.Error) as error:
        raise UserError(f"{path} does not hold a square table of numbers: {error}") from error
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise UserError(f"{path} must hold a square matrix, not one of the shape {matrix.shape}.")
    check_size(len(matrix))
    if not (np.isfinite(matrix) & (matrix >= 0)).all():
        raise UserError(f"{path} holds a negative, missing or infinite value.")
    return matrix, labels


def check_size(classes: int) -> None:
    if not 2 <= classes <= MOST_CLASSES:
        raise UserError(f"Ordering takes 2 to {MOST_CLASSES:,} classes, not {classes:,}.")


def read_labels(path: Path, count: int) -> list[str]:
    """A JSON list, a name on each line, or a table with a column of names."""
    if path.suffix.lower() == ".json":
        try:
            labels = json.loads(_text(path))
        except ValueError as error:
            raise UserError(f"{path} is not valid JSON: {error}") from error
        if not isinstance(labels, list):
            raise UserError(f"{path} must hold a list of names.")
    else:
        labels = _label_column(path, count)
    if len(labels) != count:
        raise UserError(f"{path} has {len(labels):,} labels for a matrix of {count:,} classes.")
    return list(map(str, labels))


def _label_column(path: Path, count: int) -> list[str]:
    for separator in "\t;,":
        rows = _rows(path, separator)
        for place, header in enumerate(rows[: max(len(rows) - count, 0)]):
            if found := [i for i, cell in enumerate(header) if cell.lower() in LABEL_HEADERS]:
                return [row[found[0]] if found[0] < len(row) else "" for row in rows[place + 1 :]]
    return [line.strip().strip('"') for line in _text(path).splitlines() if line.strip()]


def _from_npy(path: Path) -> tuple[object, None]:
    return np.load(path, allow_pickle=False), None


def _from_json(path: Path) -> tuple[object, None]:
    return json.loads(_text(path)), None


def _from_csv(path: Path) -> tuple[object, list[str] | None]:
    # The separator that cuts the last row into most cells. Commas go last: they may be decimal.
    last = _text(path).strip().rpartition("\n")[2]
    separator = next((each for each in "\t;," if each in last), " ")
    rows = [row for row in _rows(path, separator) if sum(map(bool, row)) > 1]  # not a title
    if not rows:
        raise ValueError("it has no row with two cells")
    size, header = len(rows), None
    # pandas writes 0, 1, 2… for unnamed classes, under an empty corner.
    if (
        not rows[0][0]
        or any(math.isnan(_number(cell)) for cell in rows[0][1:])
        or len(rows[-1]) == size - 1
    ):
        header, rows, size = rows[0], rows[1:], size - 1
    if lengths := {len(row) for row in rows} - {size, size + 1}:
        raise ValueError(f"it has {size} rows, and one of them has {lengths.pop()} cells")
    labels = [row[0] for row in rows] if all(len(row) > size for row in rows) else None
    if labels and not header and not any(math.isnan(_number(each)) for each in labels):
        raise ValueError(f"it has {size} rows of {size + 1} numbers")
    columns = header[-size:] if header else None
    if (
        labels
        and columns
        and [each.casefold() for each in labels] != [each.casefold() for each in columns]
    ):
        raise ValueError("its rows and columns do not name the same classes in the same order")
    if (names := labels or columns) and names[-1].casefold() in ("all", "total", "sum"):
        raise ValueError(f"its last row and column, '{names[-1]}', look like totals. Remove them")
    return [[_number(cell, separator) for cell in row[bool(labels) :]] for row in rows], names


def _number(cell: str, separator: str = "") -> float:
    """NaN for text. `1,234` is refused, since its comma may mark decimals or thousands."""
    whole, comma, rest = cell.partition(",")
    if separator and comma and len(rest) == 3 and whole.strip("0"):
        raise ValueError(f"the comma in {cell} could mark thousands or decimals")
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        if separator:
            raise ValueError(f"'{cell}' is not a number") from None
        return math.nan


def _rows(path: Path, separator: str) -> list[list[str]]:
    rows = []
    for row in csv.reader(io.StringIO(_text(path)), delimiter=separator, skipinitialspace=True):
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        rows += [cells] if cells else []
    return rows


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
