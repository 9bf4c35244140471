"""Names beside points, which cover neither each other nor the legend."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.transforms import Bbox, IdentityTransform

from cytepool.arrays import Floats
from cytepool.plots import canvas

_SIZE, _GAP = 7, 4
"""In points: the type, and the space between a name and its point."""

_STEPS = sorted(((out, up) for out in range(5) for up in range(-14, 15)), key=lambda step: np.hypot(*step))
"""The places that a name may take, in lines outwards and upwards, the nearest first."""


def name_points(ax: Axes, x: Floats, y: Floats, names: Sequence[object]) -> None:
    """Ring each point and name it. Earlier ones get the better places, and a name without room is hidden."""
    if len(names):
        ax.plot(x, y, "o", markersize=4, color=canvas.DARK, fillstyle="none", markeredgewidth=0.6)
        ax.add_artist(_Placer(ax, np.column_stack([x, y]), names))


class _Placer(Artist):
    """Moves the names just before they are drawn: only then is the size of the axes known."""

    def __init__(self, ax: Axes, points: Floats, names: Sequence[object]) -> None:
        super().__init__()
        style: dict[str, Any] = {"textcoords": "offset points", "size": _SIZE, "va": "center", **canvas.PLAIN}
        self.ax, self.points = ax, points
        self.texts = [
            ax.annotate(canvas.short_name(name), tuple(point), (_GAP, 0), in_layout=False, **style)
            for point, name in zip(points, names, strict=True)
        ]
        self.set(zorder=2.5, in_layout=False)

    def draw(self, renderer: Any) -> None:
        scale, spots = renderer.points_to_pixels(1.0), self.ax.transData.transform(self.points)
        taken = [Bbox([spot - 2 * scale, spot + 2 * scale]) for spot in spots]
        if (legend := self.ax.get_legend()) is not None:
            taken.append(legend.get_window_extent(renderer))
        leaders = []
        for text, spot in zip(self.texts, spots, strict=True):
            text.set_visible(True)
            width, height = text.get_window_extent(renderer).size
            free = (box for box in self._places(spot, width, height, scale) if not box.count_overlaps(taken))
            box = next(free, None)
            text.set_visible(box is not None)
            if box is not None:
                taken.append(box.padded(scale / 2))
                middle = (box.y0 + box.y1) / 2
                text.set_position(((box.x0 - spot[0]) / scale, (middle - spot[1]) / scale))
                edge = (np.clip(spot[0], box.x0 - scale, box.x1 + scale), middle)
                if np.hypot(*(edge - spot)) > _GAP * scale:
                    leaders.append([spot, edge])
        lines = LineCollection(leaders, colors="#777777", linewidths=0.4, transform=IdentityTransform())
        lines.set_figure(self.ax.figure)
        lines.draw(renderer)

    def _places(self, spot: Floats, width: float, height: float, scale: float) -> Iterator[Bbox]:
        frame, line = self.ax.bbox, (_SIZE + 1.5) * scale
        outwards = 1 if spot[0] > (frame.x0 + frame.x1) / 2 else -1
        for out, up in _STEPS:
            for side in (outwards, -outwards):
                left = spot[0] + side * (_GAP * scale + out * line) - (width if side < 0 else 0)
                bottom = spot[1] + up * line - height / 2
                if frame.x0 < left < frame.x1 - width and frame.y0 < bottom < frame.y1 - height:
                    yield Bbox.from_bounds(left, bottom, width, height)
