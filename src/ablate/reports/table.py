"""The one kind of table that every report is made of."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Table:
    title: str
    headers: list[str]
    rows: list[list[str]]
    label_columns: int = 1
    """The leading columns, which name a row."""
    notes: list[str] = field(default_factory=list)
    warning: str = ""
    """Shown above the table, where it cannot be missed."""

    def is_text(self, column: int) -> bool:
        """Text is set to the left, and figures to the right."""
        cells = (row[column].lstrip("+-−[") for row in self.rows)
        return column < self.label_columns or any(cell[:1].isalpha() for cell in cells)
