"""A wrapper tensor that carries physical units through every operator, and through the backward pass too.

`__torch_dispatch__` sees primitives below autograd, so gradients get their units without a rule of their own.
"""

import rushlight
from rushlight.utils._pytree import tree_leaves, tree_map_only

UNITS = ("kg", "m", "s")
# Operators whose tensors must agree in their units, which the result then has.
ALIKE = {"add", "sub", "neg", "abs", "sum", "mean", "cat", "maximum", "minimum", "clone", "_to_copy", "zeros_like"}


class Quantity(rushlight.Tensor):
    """`value`, in units such as `m=1, s=-2`."""

    def __new__(cls, value, requires_grad=False, **powers):
        self = rushlight.Tensor._make_wrapper_subclass(
            cls, value.shape, value.stride(), dtype=value.dtype, device=value.device, requires_grad=requires_grad
        )
        self.value, self.powers = value, tuple(powers.get(unit, 0) for unit in UNITS)
        return self

    def __repr__(self):
        return f"{self.value.tolist()} {describe(self.powers)}"

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        powers = powers_of_result(func, args)
        plain_args, plain_kwargs = tree_map_only(cls, lambda quantity: quantity.value, (args, kwargs or {}))
        result = func(*plain_args, **plain_kwargs)
        return tree_map_only(
            rushlight.Tensor, lambda value: cls(value, **dict(zip(UNITS, powers, strict=True))), result
        )


def describe(powers):
    named = [unit if power == 1 else f"{unit}^{power:g}" for unit, power in zip(UNITS, powers, strict=True) if power]
    return " ".join(named) or "(no units)"


def powers_of(value):
    return value.powers if isinstance(value, Quantity) else (0, 0, 0)


def powers_of_result(func, args):
    name, first = func.overloadpacket.__name__, powers_of(args[0])
    if name in ("mul", "mm", "bmm", "mv", "dot", "div"):
        sign = -1 if name == "div" else 1
        return tuple(a + sign * b for a, b in zip(first, powers_of(args[1]), strict=True))
    if name == "sqrt" or (name == "pow" and not isinstance(args[1], rushlight.Tensor)):
        return tuple(power * (0.5 if name == "sqrt" else args[1]) for power in first)
    if func.is_view or name == "detach":
        return first
    if name in ("ones_like", "_local_scalar_dense"):
        return powers_of(None)
    operands = args[:2] if name in ("add", "sub", "add_", "sub_") else tree_leaves(args)
    found = {powers_of(x) for x in operands if isinstance(x, rushlight.Tensor) or name.startswith(("add", "sub"))}
    if name.removesuffix("_") not in ALIKE:
        found.add(powers_of(None))  # the exponential of a length, say, means nothing
    if len(found) > 1:
        raise TypeError(f"the units do not fit: {' and '.join(sorted(map(describe, found)))}")
    return found.pop()


def main():
    mass = Quantity(rushlight.tensor([2.0, 4.0]), kg=1)
    velocity = Quantity(rushlight.tensor([3.0, -1.0]), requires_grad=True, m=1, s=-1)
    energy = (0.5 * mass * velocity**2).sum()
    energy.backward()
    print("energy:  ", energy)
    print("momentum:", velocity.grad)
    for mistake in (lambda: mass + velocity, mass.exp):
        try:
            mistake()
        except TypeError as error:
            print("refused: ", error)


if __name__ == "__main__":
    main()
