"""Draws docs/benchmarks.svg from the table of `side_by_side.py` in docs/benchmarks.md."""

import math
import re
from pathlib import Path

from side_by_side import WORKLOADS

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
LEFT, DECADE, ROW, TOP = 150, 200, 24, 44


def x(ratio: float) -> float:
    return round(LEFT + DECADE * math.log10(ratio), 1)


def label(left: float, base: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{left}" y="{base}" text-anchor="{anchor}">{words}</text>'


def main() -> None:
    rows = re.findall(r"^\| `([\w-]+)`.*?\| \**([\d.]+)x", PAGE.read_text(), re.MULTILINE)
    rows, bottom = rows[: len(WORKLOADS)], TOP + ROW * len(WORKLOADS)
    shapes = [label(16, 24, "Times as fast as the fastest peer. A tick marks the goal.")]
    for ratio in 1, 3, 10, 30, 100, 300:
        shapes.append(f'<path d="M{x(ratio)} {TOP}V{bottom}" stroke="#ddd"/>')
        shapes.append(label(x(ratio), bottom + 16, f"{ratio}x", "middle"))
    for place, (name, figure) in enumerate(rows):
        middle, ratio, goal = TOP + ROW * place + ROW // 2, float(figure), WORKLOADS[name][1]
        colour = "#2b7bba" if ratio >= goal else "#d9822b"
        shapes += [
            label(LEFT - 30, middle + 4, name, "end"),
            f'<path d="M{LEFT} {middle}H{x(ratio)}" stroke="{colour}" stroke-width="14"/>',
            f'<path d="M{x(goal)} {middle - 10}v20" stroke="#222" stroke-width="2"/>',
            label(x(max(ratio, goal)) + 6, middle + 4, f"{figure}x"),
        ]
    size = f'width="720" height="{bottom + 28}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    lines = [opening, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"]
    PAGE.with_suffix(".svg").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
