"""One HTML file with everything in it: no scripts, and nothing fetched."""

import base64
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from datamodules.atomic import write_text
from datamodules.errors import printable
from kinespike.report.parts import Part


def write_page(path: Path, title: str, subtitle: str, parts: list[Part]) -> None:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    page = environment.get_template("page.html").render(title=title, subtitle=subtitle, parts=parts)
    write_text(path, printable(page))
