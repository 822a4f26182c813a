"""One HTML file with its pictures inside."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure


class Page:
    def __init__(self, title: str) -> None:
        self._title = title
        self._parts: list[tuple[str, Any]] = []

    def section(self, heading: str, text: str) -> None:
        self._parts += [("heading", heading), ("text", text)]

    def text(self, text: str) -> None:
        self._parts.append(("text", text))

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self._parts.append(("table", (headings, list(rows))))

    def figure(self, description: str, figure: Figure) -> None:
        figure.savefig(png := io.BytesIO(), format="png", dpi=110)
        self._parts.append(("picture", (description, base64.b64encode(png.getvalue()).decode())))

    def images(
        self, label: str, images: Mapping[str, np.ndarray], colours: str, limits: Sequence[float]
    ) -> None:
        """Side by side, on one scale. NaN is grey."""
        height, width = next(iter(images.values())).shape
        side = 11 / len(images)
        figure = Figure((12, 0.5 + min(5.0, side * height / width)), layout="constrained")
        row = figure.subplots(1, len(images), squeeze=False)[0]
        palette = colormaps[colours].with_extremes(bad="0.6")
        for axes, (name, image) in zip(row, images.items(), strict=True):
            drawn = axes.imshow(
                image, palette, vmin=limits[0], vmax=limits[1], interpolation="none"
            )
            axes.set(title=name, xticks=[], yticks=[])
        figure.colorbar(drawn, ax=row, label=label, shrink=0.8, pad=0.01)
        self.figure(label, figure)

    def html(self) -> bytes:
        source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
        template = jinja2.Template(source, autoescape=True, trim_blocks=True)
        return template.render(title=self._title, parts=self._parts).encode(errors="replace")
