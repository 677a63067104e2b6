"""A tree as a picture. It grows from left to right, so that long names fit however many leaves there are."""

import textwrap
import warnings
from pathlib import Path

from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.path import Path as Curve

from streamwood.ensemble.describe import Line, size_text, value_text
from streamwood.errors import StreamwoodError

MOST_LEAVES = 128
# In inches, which are also the units of the axes.
BOX_WIDTH, BOX_HEIGHT, COLUMN, ROW, MARGIN, HEADING = 2.3, 0.68, 2.75, 0.78, 0.25, 0.65
CHARACTERS = 31  # across a box
THICKEST_BRANCH = 14  # points

Colour = tuple[float, float, float]


def draw_tree(lines: list[Line], boosted: bool, title: str, caption: str, path: Path) -> None:
    rows = _rows(lines)
    if max(rows) >= MOST_LEAVES:
        raise StreamwoodError(f"A picture holds {MOST_LEAVES} leaves, not {max(rows) + 1:,.0f}. Draw fewer levels.")
    width = max(max(line.depth for line in lines) * COLUMN + BOX_WIDTH, 8) + 2 * MARGIN
    height = HEADING + max(rows) * ROW + BOX_HEIGHT + 2 * MARGIN
    places = [
        (MARGIN + line.depth * COLUMN, MARGIN + HEADING + row * ROW) for line, row in zip(lines, rows, strict=True)
    ]

    # A $ in a user's name is not mathematics, and a character that the font lacks is not worth a warning.
    with rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(width, height))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        axes.set_axis_off()
        axes.text(MARGIN, MARGIN, title, size=13, weight="bold", va="top")
        axes.text(MARGIN, MARGIN + 0.28, caption, size=9, color="0.3", va="top")
        for line, place, colour in zip(lines, places, _colours(lines), strict=True):
            if line.parent is not None:
                _branch(axes, places[line.parent], place, line.node["weight"] / lines[0].node["weight"])
            _box(axes, line, boosted, place, colour)
        figure.savefig(path, dpi=120)


def _rows(lines: list[Line]) -> list[float]:
    """Leaves take a row each, in order; a split sits midway between its children."""
    parents = {line.parent for line in lines}
    leaves = [index for index in range(len(lines)) if index not in parents]
    rows = [0.0] * len(lines)
    for row, index in enumerate(leaves):
        rows[index] = row
    for index in reversed(range(len(lines))):
        if (parent := lines[index].parent) is not None:
            rows[parent] += rows[index] / 2
    return rows


def _colours(lines: list[Line]) -> list[Colour]:
    """A class has a hue, deeper as it leads by more; numbers run from blue, through the root's, to orange."""
    values = [line.node["value"] for line in lines]
    numbers = [value for value in values if not isinstance(value, dict)]
    if numbers:
        reach = max(abs(number - numbers[0]) for number in numbers) or 1.0
        return [_tint("C1" if each > numbers[0] else "C0", abs(each - numbers[0]) / reach) for each in numbers]
    palette = colormaps["tab10"]
    colours, hues = [], dict[str, int]()
    for shares in (value for value in values if isinstance(value, dict)):
        leader = max(shares, key=shares.__getitem__, default="")
        first, second = sorted([*shares.values(), 0.0, 0.0], reverse=True)[:2]
        colours.append(_tint(palette(hues.setdefault(leader, len(hues)) % palette.N)[:3], min(first - second, 1.0)))
    return colours


def _tint(hue: str | Colour, depth: float) -> Colour:
    """Never so deep that black text is hard to read."""
    red, green, blue = (1 - (0.05 + 0.55 * depth) * (1 - part) for part in to_rgb(hue))
    return red, green, blue


def _branch(axes: Axes, parent: tuple[float, float], child: tuple[float, float], share: float) -> None:
    start, end = (parent[0] + BOX_WIDTH, parent[1] + BOX_HEIGHT / 2), (child[0], child[1] + BOX_HEIGHT / 2)
    middle = (start[0] + end[0]) / 2
    curve = Curve([start, (middle, start[1]), (middle, end[1]), end], [Curve.MOVETO, *[Curve.CURVE4] * 3])
    axes.add_patch(PathPatch(curve, fill=False, color="0.72", linewidth=0.7 + THICKEST_BRANCH * share, zorder=0))


def _box(axes: Axes, line: Line, boosted: bool, place: tuple[float, float], colour: Colour) -> None:
    style = "--" if line.hidden_leaves else "-"
    shape = "round,pad=0,rounding_size=0.06"
    axes.add_patch(FancyBboxPatch(place, BOX_WIDTH, BOX_HEIGHT, shape, fc=colour, ec="0.4", lw=0.8, ls=style))
    condition = textwrap.wrap(line.condition, CHARACTERS, max_lines=2, placeholder="…", break_on_hyphens=False)
    value = textwrap.wrap(value_text(line.node, boosted), CHARACTERS + 3, max_lines=1, placeholder="…")
    texts = [
        *((text, "bold", "0") for text in condition),
        ("".join(value), "normal", "0"),
        (size_text(line), "normal", "0.25"),
    ]
    for number, (text, weight, grey) in enumerate(texts):
        y = place[1] + BOX_HEIGHT / 2 + (number - (len(texts) - 1) / 2) * 0.155
        axes.text(place[0] + BOX_WIDTH / 2, y, text, size=8.5, weight=weight, color=grey, ha="center", va="center")
