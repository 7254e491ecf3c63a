"""One HTML file with everything in it: no scripts, and nothing fetched."""

import base64
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from datamodules.atomic import write_text
from datamodules.errors import printable
from kinespike.report.parts import Chart, Part


def write_page(path: Path, title: str, subtitle: str, parts: list[Part]) -> None:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    images = [
        base64.b64encode(part.png().getvalue()).decode() if isinstance(part, Chart) else None
        for part in parts
    ]
    page = environment.get_template("page.html").render(
        title=title, subtitle=subtitle, parts=list(zip(parts, images, strict=True))
    )
    write_text(path, printable(page))
