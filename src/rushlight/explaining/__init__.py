"""`rushlight.explain`: what each call did on every floor, as a tree, as data, as pictures and as a report."""

from rushlight.explaining.explanation import Explanation, explain
from rushlight.explaining.markup import Picture
from rushlight.explaining.storages import windows

__all__ = ["Explanation", "Picture", "explain", "windows"]
