"""The report's charts, as SVG images that need no file beside them."""

import base64
import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tallygram.classify.analyse.results import TARGET_PRECISIONS, Evaluation

_BLUE, _ORANGE, _GREY = "#1f63b5", "#c8551b", "#667085"
_POINTS = 300


def coverage_chart(result: Evaluation) -> str:
    axes, trade = _axes("Share of rows automated", "Precision"), result.trade
    steps = len(trade.rows)
    shown = np.unique(np.linspace(0, steps - 1, min(steps, _POINTS)).astype(int))
    # Once every row is covered, further labels only draw a cliff.
    shown = shown[: np.searchsorted(trade.rows[shown], trade.rows.max(initial=0)) + 1]
    axes.plot(
        trade.rows[shown] / result.rows, trade.precision[shown], color=_BLUE, marker=".", ms=1
    )
    for point in map(result.automation, TARGET_PRECISIONS):
        if (coverage := point["coverage"]) and (precision := point["precision"]):
            axes.plot(coverage, precision, "o", color=_ORANGE, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(min(0.9, trade.precision[shown].min(initial=1)) - 0.02, 1.005))
    return _image(_in_percent(axes))


def calibration_chart(result: Evaluation) -> str:
    axes = _axes("Probability given", "Share that was right")
    counts, confidence, accuracy = result.reliability
    axes.plot([0, 1], [0, 1], color=_GREY, linestyle="--", linewidth=1)
    axes.plot(confidence, accuracy, color=_BLUE, linewidth=1, alpha=0.5)
    axes.scatter(confidence, accuracy, 10 + 170 * counts / counts.max(), _BLUE, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    return _image(_in_percent(axes))


def learning_chart(name: str, series: Mapping[str, Sequence[float]], best: int | None) -> str:
    axes = _axes("Epoch", name)
    axes.set_prop_cycle(color=[_BLUE, _ORANGE, _GREY])
    for label, values in series.items():
        axes.plot(range(1, len(values) + 1), values, marker=".", label=label)
    if best:
        axes.axvline(best, color=_GREY, linestyle="--", linewidth=1, label="epoch kept")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return _image(axes)


def _axes(x: str, y: str) -> Axes:
    axes = Figure(figsize=(5, 3.2), layout="constrained").add_subplot(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_GREY)
    axes.tick_params(length=0, labelcolor=_GREY, pad=6)
    axes.grid(color="#e7eaf0")
    axes.set_axisbelow(True)
    return axes


def _in_percent(axes: Axes) -> Axes:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    return axes


def _image(axes: Axes) -> str:
    svg = io.BytesIO()
    with rc_context({"svg.hashsalt": "tallygram"}):  # The same input gives the same page.
        axes.get_figure().savefig(svg, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
