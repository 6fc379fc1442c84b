"""A dtype of one byte: multiples of 1/32 from -4 to just below 4. Its arithmetic runs in float32 and rounds once.

python examples/extending/quantised_dtype.py
"""

import rushlight
from rushlight import extending

STEPS_PER_UNIT = 32


def decode(stored):
    return stored.float() / STEPS_PER_UNIT


def encode(values):
    """Rounds to the nearest step, and saturates."""
    return (values * STEPS_PER_UNIT).round().nan_to_num(0).clamp(-128, 127).to(rushlight.int8)


fixed8 = extending.define_dtype(
    "fixed8", stored=rushlight.int8, decoded=rushlight.float32, decode=decode, encode=encode
)


def relu(out, input):
    """A cell of the dtype's own, which needs no decoding: zero and the order are the same in the stored integers."""
    rushlight.clamp(input.view(rushlight.int8), min=0, out=out.view(rushlight.int8))


extending.register_cell("relu", relu, dtype=fixed8)


def main():
    x = rushlight.tensor([-1.0, 0.3, 9.0], dtype=fixed8)
    print(x, "takes", x.nbytes, "bytes")
    assert x.relu().tolist() == [0, 0.3125, 3.96875]
    assert (x * 0.5).dtype is fixed8 and (x * rushlight.ones(3)).dtype is rushlight.float32

    rushlight.manual_seed(0)
    layer, inputs = rushlight.nn.Linear(8, 3), rushlight.randn(2, 8)
    layer(inputs).tanh().mean().backward()
    exact = layer.weight.grad.clone()

    layer.zero_grad()
    layer.to(fixed8)(inputs.to(fixed8)).tanh().mean().backward()
    print(layer.weight.grad)
    rushlight.testing.assert_close(layer.weight.grad.float(), exact, rtol=0, atol=2 / STEPS_PER_UNIT)


if __name__ == "__main__":
    main()
