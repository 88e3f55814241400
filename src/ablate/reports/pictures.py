"""The look that all figures share, and their two saved forms."""

import contextlib
import functools
import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import matplotlib as mpl
from matplotlib.figure import Figure

from ablate.console import printable

# fmt: off
STYLE = {
    "text.parse_math": False, "svg.fonttype": "none", "pdf.fonttype": 42, "font.size": 9,
    "axes.spines.top": False, "axes.spines.right": False, "axes.grid": True,
    "grid.color": "#e8e8e8", "axes.axisbelow": True, "legend.frameon": False,
    "svg.hashsalt": "ablate", "image.interpolation": "none",
}
# fmt: on
WIDTH = 9.0


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    figure: Figure
    svg: bytes

    @property
    def pdf(self) -> bytes:
        return saved(self.figure, "pdf")


@contextlib.contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")
        yield


def picture(name: str, caption: str, figure: Figure) -> Picture:
    return Picture(name, caption, figure, saved(figure, "svg"))


def saved(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    with styled():
        figure.savefig(buffer, format=kind, dpi=150)
    return buffer.getvalue()


def displayable(figure: Figure) -> Figure:
    """A notebook shows a figure by itself only once pyplot has been used."""
    figure._repr_png_ = functools.partial(saved, figure, "png")  # type: ignore[attr-defined]
    return figure


def shortened(text: str, length: int) -> str:
    text = printable(text)
    return text if len(text) <= length else f"{text[: length // 2 - 2]}…{text[-length // 2 - 1 :]}"


def plain_log_ticks(axis: mpl.axis.Axis, values: list[int]) -> None:
    """The usual labels of a log axis are mathematics, which the style does not parse."""
    axis.set_ticks(values, [f"{value:,}" for value in values])
    axis.set_ticks([], minor=True)
