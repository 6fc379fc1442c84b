"""A new operator with its derivative: Lambert's W, the inverse of `w * exp(w)`.

It is found by iteration. Differentiating through the loop would be slow and would keep every step in memory, so the
operator is a primitive, whose body autograd does not watch, and the derivative comes from the defining equation.
"""

import rushlight
from rushlight.declare import Tensor, primitive


def lambert_w_derivative(grad, result):
    # The names of the parameters say what to save: here only the result.
    return grad * (-result).exp() / (1 + result)


@primitive(namespace="roots", forms="inplace out", grads={"input": lambert_w_derivative})
def lambert_w(input: Tensor, steps: int = 8) -> Tensor:
    """The `w` for which `w * exp(w)` is `input`, which must not be negative."""
    if not input.is_floating_point():
        raise TypeError(f"expected a floating-point tensor, got {input.dtype}")
    w = input.log1p()
    for _ in range(steps):  # Newton's method
        w -= (w - input * (-w).exp()) / (1 + w)
    return w


def main():
    x = rushlight.tensor([0.0, 1.0, rushlight.e, 100.0], dtype=rushlight.float64, requires_grad=True)
    w = lambert_w(x)
    print("W(x)         ", w)
    print("W(x) exp W(x)", w * w.exp())

    # The derivative is written in operators, so the second one follows.
    print("derivatives agree with finite differences:", rushlight.autograd.gradcheck(lambert_w, (x,)))
    print("and so do second derivatives:", rushlight.autograd.gradgradcheck(lambert_w, (x,)))

    # The other forms, the meta device and argument checking come with the declaration.
    print("in place:", rushlight.ops.roots.lambert_w_(rushlight.ones(2)))
    print("on meta: ", lambert_w(rushlight.empty(1000, 1000, device="meta")).shape)


if __name__ == "__main__":
    main()
