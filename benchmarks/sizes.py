"""The cost of `a + b` from one element to four million, beside PyTorch's, measured as `run.py` measures.

python benchmarks/sizes.py [--chart FILE]
"""

import argparse
import math
from pathlib import Path

import run
from cases import CASES
from chart import DOT, FAINT, RULE, WIDTH, text

import rushlight

SIZES = [4**power for power in range(12)]
LEFT, RIGHT, TOP, BOTTOM = 76, 730, 80, 340
CASES.update({size: lambda torch, n=size: ("a + b", {"a": torch.ones(n), "b": torch.ones(n)}) for size in SIZES})


def draw(times, caption):
    """`times` has a pair of microseconds for each size. Both scales are logarithmic."""
    lowest, highest = math.floor(math.log10(min(map(min, times)))), math.ceil(math.log10(max(map(max, times))))
    xs = [LEFT + (RIGHT - LEFT) * at / (len(SIZES) - 1) for at in range(len(SIZES))]

    def y_of(microseconds):
        return BOTTOM - (BOTTOM - TOP) * (math.log10(microseconds) - lowest) / (highest - lowest)

    parts = [
        f'<rect width="{WIDTH}" height="{BOTTOM + 56}" rx="8" fill="#ffffff"/>',
        text(20, 32, "The time of a + b, in float32", size=17, weight="bold"),
        text(20, 54, caption, size=12, fill=FAINT),
        text((LEFT + RIGHT) / 2, BOTTOM + 42, "elements", size=12, fill=FAINT, anchor="middle"),
    ]
    for tick in (10.0**power for power in range(lowest, highest + 1)):
        label = f"{tick:g} us" if tick < 1000 else f"{tick / 1000:g} ms"
        parts.append(f'<path d="M{LEFT} {y_of(tick):.0f}H{RIGHT}" stroke="{RULE}"/>')
        parts.append(text(LEFT - 10, y_of(tick) + 4, label, size=12, fill=FAINT, anchor="end"))
    for x, size in zip(xs, SIZES, strict=True):
        label = f"{size >> 20}M" if size >> 20 else f"{size >> 10}K" if size >> 10 else str(size)
        parts.append(text(x, BOTTOM + 20, label, size=12, fill=FAINT, anchor="middle"))
    for name, colour, series in zip(("rushlight", "PyTorch"), (DOT, "#4a86c5"), zip(*times, strict=True), strict=True):
        points = [(x, y_of(time)) for x, time in zip(xs, series, strict=True)]
        path = "L".join(f"{x:.0f} {y:.0f}" for x, y in points)
        parts.append(f'<path d="M{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3" fill="{colour}"/>' for x, y in points]
        parts.append(text(LEFT + 6, points[0][1] - 10, f"{name}, {series[0]:.2g} us", fill=colour, weight="bold"))
    size = f'width="{WIDTH}" height="{BOTTOM + 56}" viewBox="0 0 {WIDTH} {BOTTOM + 56}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">', *parts, "</svg>\n"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the times in")
    chart, times = parser.parse_args().chart, []
    workers = [run.Worker(library, 0) for library in ("rushlight", "torch")]
    print(f"{'elements':>10}{'rushlight':>15}{'PyTorch':>15}")
    with run.ending(workers):
        for size in SIZES:
            times.append(run.measure(size, workers, 7) * 1e6)
            print(f"{size:10}{times[-1][0]:12.2f} us{times[-1][1]:12.2f} us", flush=True)
    if chart:
        chart.write_text(draw(times, f"{run.processor()}, {rushlight.get_num_threads()} threads"))


if __name__ == "__main__":
    main()
