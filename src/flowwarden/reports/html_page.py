"""One HTML page that needs no other file, script or network."""

import base64
import io
import warnings
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import Any

import polars as pl
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.text import Text

from flowwarden.io.files import PathLike, replacing
from flowwarden.reports.result_wording import cell_text, heading_text
from flowwarden.text import printable

BLUE, ORANGE, GREY = "#2563a8", "#d9730d", "#8a93a0"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def new_figure(width: float = 8, height: float = 3.5) -> Figure:
    """A figure of this size in inches. Two of 5 inches or less stand side by side."""
    return Figure(figsize=(width, height), layout="constrained")


class Report:
    """Parts appear in the order they are added. All text is shown as text."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title = title
        self._parts = [_tag("h1", title), _tag("p", subtitle, "subtitle")]

    def heading(self, text: str) -> None:
        self._parts.append(_tag("h2", text))

    def paragraph(self, text: str) -> None:
        self._parts.append(_tag("p", text))

    def notes(self, lines: Iterable[str]) -> None:
        if items := "".join(_tag("li", line) for line in lines):
            self._parts.append(f"<ul>{items}</ul>")

    def tiles(self, figures: Mapping[str, object]) -> None:
        """A row of headline figures."""
        tiles = (
            f"<div>{_tag('dt', name)}{_tag('dd', cell_text(value))}</div>"
            for name, value in figures.items()
        )
        self._parts.append(f"<dl>{''.join(tiles)}</dl>")

    def table(self, rows: pl.DataFrame | Sequence[Mapping[str, Any]]) -> None:
        records = rows.to_dicts() if isinstance(rows, pl.DataFrame) else rows
        names = list(dict.fromkeys(name for row in records for name in row))
        styles = {
            name: "number" if any(isinstance(r.get(name), int | float) for r in records) else ""
            for name in names
        }
        head = "".join(_tag("th", heading_text(name), styles[name]) for name in names)
        body = "".join(
            f"<tr>{''.join(_tag('td', cell_text(row.get(n)), styles[n]) for n in names)}</tr>"
            for row in records
        )
        self._parts.append(f'<div class="table"><table><tr>{head}</tr>{body}</table></div>')

    def figure(self, figure: Figure, caption: str = "") -> None:
        image = base64.b64encode(_svg(figure)).decode()
        self._parts.append(
            f'<figure style="width:{figure.get_figwidth() * 96:.0f}px">'
            f'<img alt="{escape(printable(caption))}" src="data:image/svg+xml;base64,{image}">'
            f"{_tag('figcaption', caption)}</figure>"
        )

    def html(self) -> str:
        style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
        body = "\n".join(self._parts)
        return (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"{_tag('title', self.title)}<style>\n{style}</style></head>\n"
            f"<body><main>\n{body}\n</main></body></html>\n"
        )

    def save(self, path: PathLike) -> None:
        with replacing(path) as scratch:
            scratch.write_text(self.html(), encoding="utf-8")


def _tag(name: str, text: str, style: str = "") -> str:
    attribute = f' class="{style}"' if style else ""
    return f"<{name}{attribute}>{escape(printable(text))}</{name}>"


def _svg(figure: Figure) -> bytes:
    for text in figure.findobj(Text):
        if "mathdefault" not in text.get_text():  # Matplotlib's own, on logarithmic axes
            text.set_parse_math(False)  # A label such as $SYS/$x is no formula.
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    image = io.BytesIO()
    with rc_context({"svg.hashsalt": "flowwarden"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image, format="svg", metadata={"Date": None})
    return image.getvalue()
