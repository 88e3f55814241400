"""One self-contained page."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ablate.reports.table import Table


def page(
    title: str,
    command: str,
    tables: Sequence[Table],
    finding: Sequence[str] = (),
    pictures: Sequence[Any] = (),
    further: Sequence[Table] = (),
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
        tables=tables,
        pictures=pictures,
        further=further,
    )
