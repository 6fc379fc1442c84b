"""Draws the speed-ups of `run.py` as an SVG: a bar for each group's geometric mean, and a dot for each case."""

import math
import statistics
from xml.sax.saxutils import escape

TITLES = {
    "overhead": "Calls on tiny tensors",
    "small": "Steps of small models",
    "kernels": "Operators on large tensors",
    "matmul": "Matrix products",
    "conv": "Convolutions",
    "large": "Steps of large models",
}
WIDTH, LEFT, RIGHT, TOP, ROW = 760, 210, 680, 76, 36
INK, FAINT, RULE, BAR, DOT = "#1f2328", "#59636e", "#d8dee4", "#f2b863", "#7a4100"


def text(x, y, words, size=13, fill=INK, anchor="start", weight="normal"):
    style = f'font-size="{size}" fill="{fill}" text-anchor="{anchor}" font-weight="{weight}"'
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def draw(ratios, caption):
    """`ratios` maps each group to its speed-ups. The scale is logarithmic, and the bars start where the two tie."""
    everything = [1, 2, *(ratio for group in ratios.values() for ratio in group)]
    lowest, highest = math.floor(math.log2(min(everything))), math.ceil(math.log2(max(everything)))
    bottom = TOP + ROW * len(ratios)

    def x_of(ratio):
        return LEFT + (RIGHT - LEFT) * (math.log2(ratio) - lowest) / (highest - lowest)

    parts = [
        f'<rect width="{WIDTH}" height="{bottom + 40}" rx="8" fill="#ffffff"/>',
        text(20, 32, "How many times faster than PyTorch", size=17, weight="bold"),
        text(20, 54, f"{caption}. Bars are geometric means; dots are cases.", size=12, fill=FAINT),
    ]
    for power in range(lowest, highest + 1):
        x = x_of(2**power)
        parts.append(f'<path d="M{x:.0f} {TOP}V{bottom}" stroke="{RULE if power else INK}"/>')
        parts.append(text(x, bottom + 20, f"{2**power:g}x", size=12, fill=FAINT, anchor="middle"))
    for row, (group, values) in enumerate(ratios.items()):
        y, mean = TOP + ROW * row + ROW // 2, statistics.geometric_mean(values)
        start, end = sorted((x_of(1), x_of(mean)))
        parts.append(text(20, y + 5, TITLES.get(group, group)))
        parts.append(f'<rect x="{start:.0f}" y="{y - 10}" width="{end - start:.0f}" height="20" fill="{BAR}"/>')
        parts += [f'<circle cx="{x_of(value):.0f}" cy="{y}" r="3" fill="{DOT}"/>' for value in values]
        parts.append(text(WIDTH - 20, y + 5, f"{mean:.1f}x", size=15, anchor="end", weight="bold"))
    size = f'width="{WIDTH}" height="{bottom + 40}" viewBox="0 0 {WIDTH} {bottom + 40}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">', *parts, "</svg>\n"])
