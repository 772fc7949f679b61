"""The self-contained HTML report."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pqsvm.report.blocks import Block
from pqsvm.report.pictures import Picture
from pqsvm.runtime.extras import require
from pqsvm.tables.text import printable


@dataclass(frozen=True)
class Page:
    """What a report holds, from top to bottom."""

    title: str
    summary: str
    blocks: Sequence[Block]
    pictures: Sequence[Picture]
    method: str = ""
    notes: Sequence[str] = ()


def page_html(page: Page, svgs: Sequence[bytes]) -> str:
    """Return one page that needs no other file, and runs no script."""
    environment = require("jinja2", "plot").Environment(
        autoescape=True, finalize=lambda value: printable(str(value))
    )
    template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    images = [
        (picture.caption, base64.b64encode(svg).decode())
        for picture, svg in zip(page.pictures, svgs, strict=True)
    ]
    return environment.from_string(template).render(vars(page), images=images)
