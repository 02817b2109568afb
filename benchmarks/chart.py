"""Draw the speed-ups over JAX that `run.py --json` recorded, as an SVG bar chart on a logarithmic axis."""

import argparse
import json
import math
from pathlib import Path
from xml.sax.saxutils import escape

ROW, TOP, LABELS, PANEL, GAP = 18, 56, 100, 300, 50
PANELS = {"steady": "Steady time", "first": "First call"}
WIN, LOSS, GRID = "#2f6fb2", "#c2472f", "#dddddd"


def _text(x, y, text, anchor="start", weight="normal"):
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-weight="{weight}">{escape(text)}</text>'


def _panel(left, title, ratios):
    """Bars grow from 1x: to the right for a win, to the left for a loss. `ratios` has them by row."""
    low, high = math.floor(math.log2(min(*ratios.values(), 1))), math.ceil(math.log2(max(*ratios.values(), 2)))
    bottom = TOP + ROW * (max(ratios) + 1)

    def place(ratio):
        return left + PANEL * (math.log2(ratio) - low) / (high - low)

    yield _text(left, TOP - 10, title, weight="bold")
    for power in range(low, high + 1):
        x, colour = place(2.0**power), "black" if power == 0 else GRID
        yield f'<path d="M{x:.1f} {TOP}V{bottom}" stroke="{colour}"/>'
        if high - low <= 8 or power % 2 == 0:
            yield _text(x, bottom + 14, f"{2**power}x" if power >= 0 else f"1/{2**-power}", "middle")
    for row, ratio in ratios.items():
        start, end = sorted([place(1), place(ratio)])
        y, colour = TOP + ROW * row, WIN if ratio >= 1 else LOSS
        yield f'<rect x="{start:.1f}" y="{y + 3}" width="{end - start:.1f}" height="{ROW - 6}" fill="{colour}"/>'
        yield _text(end + 4, y + 13, f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}")


def _layout(rows):
    """The name of each group and of each workload, by row. A group's workloads follow it, the best first."""
    headings, names = {}, {}
    for name in sorted(rows, key=lambda name: (rows[name]["group"], -_speedup(rows[name], "steady"))):
        if (group := rows[name]["group"]) not in headings.values():
            headings[len(headings) + len(names)] = group
        names[len(headings) + len(names)] = name
    return headings, names


def _speedup(row, column):
    return row[column]["jax"] / row[column]["polyad"]


def chart(figures):
    rows = {name: row for name, row in figures["workloads"].items() if "jax" in row["steady"]}
    if not rows:
        raise SystemExit("no workload in this file was run on JAX")
    headings, names = _layout(rows)
    width, height = LABELS + len(PANELS) * (PANEL + GAP), TOP + ROW * (len(headings) + len(names)) + 24
    machine = figures["machine"]
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" style="font: 12px sans-serif">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        _text(LABELS, 20, f"Times faster than JAX {machine['jax']} ({machine['processor']}, {machine['cores']} cores)"),
        *(_text(LABELS - 8, TOP + ROW * row + 13, name, "end") for row, name in names.items()),
        *(_text(LABELS - 8, TOP + ROW * row + 13, group, "end", "bold") for row, group in headings.items()),
    ]
    for number, (column, title) in enumerate(PANELS.items()):
        ratios = {row: _speedup(rows[name], column) for row, name in names.items()}
        parts += _panel(LABELS + number * (PANEL + GAP), title, ratios)
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("svg", type=Path)
    options = parser.parse_args()
    options.svg.write_text(chart(json.loads(options.json.read_text())))
