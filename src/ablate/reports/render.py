"""Tables for the terminal, Markdown, LaTeX and HTML. In each, a user's text stays text."""

import base64
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from rich import box
from rich.table import Table as RichTable
from rich.text import Text

from ablate.console import console, printable
from ablate.reports.table import Table

MOST_PRINTED = 200
COLORS = {"better": "green", "worse": "red", "equivalent": "cyan", "undecided": "yellow"}

# fmt: off
# What users write in their own captions and names.
SYMBOLS = dict(zip("αβγδεζηθικμµνξπρστυφχψωΓΘΛΞΠΣΦΨΩ↑↓→←≤≈≠∞·", [
    "alpha", "beta", "gamma", "delta", "varepsilon", "zeta", "eta", "theta", "iota", "kappa", "mu",
    "mu", "nu", "xi", "pi", "rho", "sigma", "tau", "upsilon", "varphi", "chi", "psi", "omega",
    "Gamma", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Phi", "Psi", "Omega", "uparrow", "downarrow",
    "rightarrow", "leftarrow", "leq", "approx", "neq", "infty", "cdot",
], strict=True))
LATEX = {
    "—": "---", "‘": "`", "’": "'", "“": "``", "”": "''",
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\`{}",
    "±": r"$\pm$", "×": r"$\times$", "−": "$-$", "–": "--", "Δ": r"$\Delta$", "≥": r"$\geq$",
    "†": r"$\dagger$", "‡": r"$\ddagger$", "λ": r"$\lambda$", "…": r"\dots{}",
    "✓": r"\ifdefined\checkmark\checkmark\else$\surd$\fi{}",
}
# fmt: on


def print_table(table: Table) -> None:
    out = console()
    out.print(f"\n{printable(table.title)}", style="bold", soft_wrap=True)
    if table.warning:
        out.print(printable(table.warning), style="bold red", soft_wrap=True)
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column, header in enumerate(table.headers):
        side = "left" if table.is_text(column) else "right"
        grid.add_column(Text(printable(header)), justify=side, overflow="fold")  # type: ignore
    for line, row in enumerate(table.rows[:MOST_PRINTED]):
        cells = [Text(printable(cell), COLORS.get(cell.split(" ")[0], "")) for cell in row]
        for place, cell in enumerate(cells):
            cell.stylize("bold" if (line, place) in table.bold else "")
        grid.add_row(*cells)
    out.print(grid)
    if len(table.rows) > MOST_PRINTED:
        out.print(f"… and {len(table.rows) - MOST_PRINTED:,} more rows in the report.")
    for note in table.notes[:MOST_PRINTED]:
        out.print(printable(note), style="dim")


def markdown(table: Table) -> str:
    def escape(text: str) -> str:
        # An underscore within a word is no emphasis, and options are full of them.
        special = r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])"
        return re.sub(special, lambda found: f"\\{found[0]}", printable(text))

    def line(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rule = [":--" if table.is_text(column) else "--:" for column in range(len(table.headers))]
    head, body = list(map(escape, table.headers)), _body(table, escape, "**{}**")
    parts = [
        f"## {escape(table.title)}",
        *([f"**{escape(table.warning)}**"] if table.warning else []),
        "\n".join(map(line, [head, rule, *body])),
        *map(escape, table.notes),
    ]
    return "\n\n".join(parts) + "\n"


def _body(table: Table, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    return [
        [
            bold.format(escape(cell)) if (line, place) in table.bold else escape(cell)
            for place, cell in enumerate(row)
        ]
        for line, row in enumerate(table.rows)
    ]


def latex(table: Table) -> str:
    """A float that needs only booktabs. With graphicx, one that is too wide shrinks to fit."""

    def line(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    sides = "".join("l" if table.is_text(column) else "r" for column in range(len(table.headers)))
    warning = rf" \textbf{{{_escape_latex(table.warning)}}}" if table.warning else ""
    characters = sum(
        max(map(len, column)) + 1 for column in zip(table.headers, *table.rows, strict=True)
    )
    caption = table.title if table.title.endswith((".", "?", "!")) else f"{table.title}."
    size = "scriptsize" if characters > 75 else "small"
    lines = [
        r"\begin{table}[htbp]",
        rf"\centering\{size}\setlength{{\tabcolsep}}{{3pt}}",
        rf"\caption{{{_escape_latex(caption)}{warning}}}",
        *([rf"\label{{{table.label}}}"] if table.label else []),
        r"\smallskip\sbox0{%",
        rf"\begin{{tabular}}{{{sides}}}",
        r"\toprule",
        line(list(map(_escape_latex, table.headers))),
        r"\midrule",
        *map(line, _body(table, _escape_latex, r"\textbf{{{}}}")),
        r"\bottomrule",
        r"\end{tabular}}%",
        r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi",
        r"\centerline{\usebox0}",
        rf"\par\smallskip\raggedright\scriptsize {_escape_latex(' '.join(table.notes))}\par",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _escape_latex(text: str) -> str:
    def escape(character: str) -> str:
        if character in LATEX or character.isascii():
            return LATEX.get(character, character)
        if character in SYMBOLS:
            return rf"$\{SYMBOLS[character]}$"
        kind, plain = unicodedata.decomposition(character), unicodedata.normalize("NFKC", character)
        if kind.startswith(("<sub>", "<super>")) and plain.isascii() and plain.isalnum():
            return f"${'_' if kind.startswith('<sub>') else '^'}{{{plain}}}$"
        # pdfLaTeX stops at what its default fonts lack, which is all but the common accents.
        base, *marks = list(unicodedata.normalize("NFD", character))
        common = base.isascii() and len(marks) == 1 and marks[0] in "\u0300\u0301\u0302\u0303\u0308"
        known = (common and ord(character) < 0x100) or character in "ßçÇøØåÅæÆ"
        return character if known else f"{{[}}U+{ord(character):04X}{{]}}"

    return re.sub(r"[^A-Za-z0-9 .,]", lambda found: escape(found[0]), printable(text))


if TYPE_CHECKING:
    from ablate.reports.pictures import Picture
    from ablate.reports.saved_figures import SavedFigure


@dataclass(frozen=True)
class Section:
    heading: str
    text: str


def page(
    title: str,
    command: str,
    blocks: Sequence["Table | Picture | SavedFigure | Section"],
    finding: Sequence[str] = (),
) -> str:
    return _html("report", title=title, command=command, finding=finding, blocks=blocks)


def notebook_html(tables: Sequence[Table], finding: Sequence[str]) -> str:
    return _html("notebook", tables=tables, finding=finding)


def _html(template: str, **content: object) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template(f"{template}.html.jinja").render(content)
