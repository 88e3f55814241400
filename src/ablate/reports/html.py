"""One self-contained page."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ablate.reports.table import Table

if TYPE_CHECKING:
    from ablate.reports.pictures import Picture


@dataclass(frozen=True)
class Section:
    heading: str
    text: str


def page(
    title: str,
    command: str,
    blocks: Sequence["Table | Picture | Section"],
    finding: Sequence[str] = (),
) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template("report.html.jinja").render(
        title=title,
        command=command,
        finding=finding,
        blocks=blocks,
    )
