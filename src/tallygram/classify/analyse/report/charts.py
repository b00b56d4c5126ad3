"""The report's charts, as SVG images that need no file beside them."""

import base64
import math
from collections.abc import Mapping, Sequence
from html import escape
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from tallygram.classify.analyse.results import TARGET_PRECISIONS, Evaluation

_BLUE, _ORANGE, _GREY, _GRID = "#1f63b5", "#c8551b", "#667085", "#e7eaf0"
_POINTS = 300
_WIDTH, _HEIGHT = 500, 320
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 478, 26, 266  # The edges of the plot within the image.


def coverage_chart(result: Evaluation) -> str:
    curve, steps = result.curve, len(result.curve.rows)
    shown = np.unique(np.linspace(0, steps - 1, min(steps, _POINTS)).astype(int))
    # Once every row is covered, further labels only draw a cliff.
    shown = shown[: np.searchsorted(curve.rows[shown], curve.rows.max(initial=0)) + 1]
    coverage, precision = curve.rows[shown] / result.rows, curve.precision[shown]
    lowest = max(min(0.9, precision.min(initial=1)) - 0.02, 0)
    chart = _Chart(_Axis("Share of rows automated", 0, 1), _Axis("Precision", lowest, 1))
    chart.line(coverage, precision, _BLUE)
    chart.dots(coverage[-1:], precision[-1:], 1.5, _BLUE)  # One point alone draws no line.
    for point in map(result.automation, TARGET_PRECISIONS):
        if point["coverage"] and point["precision"]:
            chart.dots([point["coverage"]], [point["precision"]], 4.5, _ORANGE)
    return chart.image()


def calibration_chart(result: Evaluation) -> str:
    chart = _Chart(_Axis("Probability given", 0, 1), _Axis("Share that was right", 0, 1))
    counts, confidence, accuracy = result.reliability
    chart.line([0, 1], [0, 1], _GREY, dashed=True)
    chart.line(confidence, accuracy, _BLUE, width=0.8)
    chart.dots(confidence, accuracy, np.sqrt(5 + 80 * counts / counts.max(initial=1)), _BLUE)
    return chart.image()


def learning_chart(name: str, series: Mapping[str, Sequence[float]], best: int | None) -> str:
    every = [value for values in series.values() for value in values] or [0.0]
    margin = (max(every) - min(every)) / 20 or 0.05
    low, high, epochs = min(every) - margin, max(every) + margin, max(map(len, series.values()))
    x = _Axis("Epoch", 0.5, epochs + 0.5, "{:g}", least_step=1)
    chart = _Chart(x, _Axis(name, low, high, "{:g}"))
    for (label, values), colour in zip(series.items(), cycle([_BLUE, _ORANGE, _GREY])):
        chart.line(range(1, len(values) + 1), values, colour)
        chart.dots(range(1, len(values) + 1), values, 2.5, colour)
        chart.legend(label, colour)
    if best:
        chart.line([best, best], [low, high], _GREY, dashed=True)
        chart.legend("epoch kept", _GREY, dashed=True)
    return chart.image()


class _Axis(NamedTuple):
    title: str
    low: float
    high: float
    spelling: str = "{:.0%}"
    least_step: float = 0.0

    def ticks(self) -> list[float]:
        """Up to seven round numbers."""
        rough = max((self.high - self.low) / 6, self.least_step)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [number * step for number in range(first, last + 1)]

    def placed(self, values: Any, start: float, end: float) -> np.ndarray:
        """Where values lie in the image, if the axis runs from `start` to `end`."""
        return np.interp(values, [self.low, self.high], [start, end]).round(1)


class _Chart:
    """Two axes with their grid, and what is drawn between them."""

    def __init__(self, x: _Axis, y: _Axis) -> None:
        self._x, self._y, self._shapes, self._legend_at = x, y, list[str](), _LEFT
        for tick, at in zip(x.ticks(), x.placed(x.ticks(), _LEFT, _RIGHT), strict=True):
            self._path(f"{at},{_TOP} {at},{_BOTTOM}", _GRID, 1)
            self._text(x.spelling.format(tick), f'x="{at}" y="{_BOTTOM + 20}"', "middle", _GREY)
        for tick, at in zip(y.ticks(), y.placed(y.ticks(), _BOTTOM, _TOP), strict=True):
            self._path(f"{_LEFT},{at} {_RIGHT},{at}", _GRID, 1)
            self._text(y.spelling.format(tick), f'x="{_LEFT - 8}" y="{at + 4:.1f}"', "end", _GREY)
        self._path(f"{_LEFT},{_TOP} {_LEFT},{_BOTTOM} {_RIGHT},{_BOTTOM}", _GREY, 1)
        self._text(x.title, f'x="{(_LEFT + _RIGHT) // 2}" y="{_HEIGHT - 10}"', "middle")
        self._text(
            y.title, f'transform="rotate(-90)" x="{-(_TOP + _BOTTOM) // 2}" y="14"', "middle"
        )

    def line(self, xs: Any, ys: Any, colour: str, width: float = 2, dashed: bool = False) -> None:
        points = " ".join(f"{x},{y}" for x, y in zip(*self._placed(xs, ys), strict=True))
        self._path(points, colour, width, dashed)

    def dots(self, xs: Any, ys: Any, radii: Any, colour: str) -> None:
        for x, y, radius in np.broadcast(*self._placed(xs, ys), radii):
            self._shapes.append(f'<circle cx="{x}" cy="{y}" r="{radius:.1f}" fill="{colour}"/>')

    def legend(self, label: str, colour: str, dashed: bool = False) -> None:
        """One more entry, in a row above the plot."""
        at = self._legend_at
        self._path(f"{at},10 {at + 20},10", colour, 2, dashed)
        self._text(label, f'x="{at + 26}" y="14"', "start")
        self._legend_at += 44 + 7 * len(label)

    def image(self) -> str:
        size = f'width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}"'
        font = 'font-family="system-ui, sans-serif" font-size="13"'
        svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>{"".join(self._shapes)}</svg>'
        return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()

    def _placed(self, xs: Any, ys: Any) -> tuple[np.ndarray, np.ndarray]:
        return self._x.placed(xs, _LEFT, _RIGHT), self._y.placed(ys, _BOTTOM, _TOP)

    def _path(self, points: str, colour: str, width: float, dashed: bool = False) -> None:
        stroke = 'stroke-width="1" stroke-dasharray="5 3"' if dashed else f'stroke-width="{width}"'
        self._shapes.append(f'<polyline points="{points}" fill="none" stroke="{colour}" {stroke}/>')

    def _text(self, text: str, place: str, anchor: str, colour: str = "#1d2433") -> None:
        style = f'text-anchor="{anchor}" fill="{colour}"'
        self._shapes.append(f"<text {place} {style}>{escape(text)}</text>")
