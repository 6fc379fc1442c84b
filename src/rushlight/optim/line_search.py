"""A search along a line for a step that meets the strong Wolfe conditions.

This is the bracket and zoom scheme of Nocedal and Wright's "Numerical Optimization", with cubic interpolation.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from rushlight import Tensor

# A step must gain this share of what the first slope promises, and leave at most this share of that slope.
SUFFICIENT_DECREASE, CURVATURE = 1e-4, 0.9
NARROWEST_BRACKET = 1e-9


class Point(NamedTuple):
    """The loss at `step` along the line, with its slope along the line and its whole gradient."""

    step: float
    loss: float
    slope: float
    grad: Tensor


def _cubic_minimum(a: Point, b: Point, lower: float, upper: float) -> float:
    """Where the cubic through two points is least, within bounds. Their middle if it has no minimum."""
    left, right = (a, b) if a.step <= b.step else (b, a)
    width = right.step - left.step
    try:
        excess = left.slope + right.slope - 3 * (right.loss - left.loss) / width
        root = math.sqrt(excess * excess - left.slope * right.slope)
        position = right.step - width * (right.slope + root - excess) / (right.slope - left.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        position = math.nan
    return (lower + upper) / 2 if math.isnan(position) else min(max(position, lower), upper)


class WolfeSearch:
    """One search from `start`. `evaluate` gives the point at a step; it is called at most `retries` + 1 times."""

    def __init__(self, evaluate: Callable[[float], Point], start: Point, retries: int) -> None:
        self.evaluate, self.start, self.retries = evaluate, start, retries

    def find(self, step: float, reach: float) -> Point:
        """The best point found, trying `step` first. A step of 1 moves no parameter by more than `reach`."""
        previous, point = self.start, self.evaluate(step)
        for attempt in range(self.retries):
            if self._too_high(point) or (attempt > 1 and point.loss >= previous.loss):
                return self._zoom(previous, point, self.retries - attempt, reach)
            if self._flat_enough(point):
                return point
            if point.slope >= 0:
                return self._zoom(previous, point, self.retries - attempt, reach)
            nearest = point.step + 0.01 * (point.step - previous.step)
            previous, point = point, self.evaluate(_cubic_minimum(previous, point, nearest, 10 * point.step))
        return point if point.loss < self.start.loss else self.start

    def _too_high(self, point: Point) -> bool:
        # Written so that a loss of NaN counts as too high.
        return not point.loss <= self.start.loss + SUFFICIENT_DECREASE * point.step * self.start.slope

    def _flat_enough(self, point: Point) -> bool:
        return abs(point.slope) <= -CURVATURE * self.start.slope

    def _zoom(self, best: Point, other: Point, retries: int, reach: float) -> Point:
        """Narrow a bracket that holds an acceptable step."""
        if other.loss < best.loss:
            best, other = other, best
        crowded = False
        for _ in range(retries):
            lower, upper = sorted((best.step, other.step))
            if (upper - lower) * reach < NARROWEST_BRACKET:
                break
            step = _cubic_minimum(best, other, lower, upper)
            # A trial close to an end narrows the bracket little. One is tolerated; a second is moved inwards.
            margin = 0.1 * (upper - lower)
            inner = min(max(step, lower + margin), upper - margin)
            crowded = inner != step and not crowded and lower < step < upper
            point = self.evaluate(step if crowded else inner)
            if self._too_high(point) or point.loss >= best.loss:
                best, other = (point, best) if point.loss < best.loss else (best, point)
            elif self._flat_enough(point):
                return point
            else:
                best, other = point, (best if point.slope * (other.step - best.step) >= 0 else other)
        return best
