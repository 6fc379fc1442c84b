"""A layout for square matrices that stores only the diagonal. Gradients are diagonal too, so memory stays linear.

python examples/extending/diagonal_layout.py
"""

import rushlight
from rushlight import extending


class Diagonal(extending.LayoutDefinition):
    """It needs no structure: the place of each value is its position."""

    def check(self, shape, values):
        if values.ndim != 1 or shape != (len(values), len(values)):
            raise RuntimeError(f"a matrix of shape {list(shape)} has no diagonal of shape {list(values.shape)}")

    def to_dense(self, tensor):
        return self.values(tensor).diag()

    def pick(self, tensor):
        return tensor.diagonal()


diagonal = Diagonal("diagonal")


def diagonal_matrix(values):
    return diagonal.make((len(values), len(values)), values)


@diagonal.cell("matmul", "mm")
def matmul(left, right):
    if left.ndim != 2 or right.ndim != 2:
        return NotImplemented
    if left.shape[1] != right.shape[0]:
        raise RuntimeError(f"the shapes {list(left.shape)} and {list(right.shape)} cannot be multiplied")
    if left.layout is right.layout:
        return diagonal_matrix(diagonal.values(left) * diagonal.values(right))
    if left.layout is diagonal.layout:
        return diagonal.values(left).unsqueeze(1) * right
    return left * diagonal.values(right)


@diagonal.cell("mul")
def scale(input, other):
    matrix, factor = (input, other) if isinstance(input, rushlight.Tensor) else (other, input)
    if isinstance(factor, rushlight.Tensor):
        return NotImplemented
    return diagonal.with_values(matrix, diagonal.values(matrix) * factor)


@diagonal.cell("t")
def transpose(input):
    return diagonal.with_values(input, diagonal.values(input))


@diagonal.cell("trace")
def trace(input):
    return diagonal.values(input).sum()


def main():
    small = diagonal_matrix(rushlight.tensor([1.0, 2.0, 3.0]))
    print(small @ small.t() + small * 2)
    try:
        small.exp()  # it would be dense
    except NotImplementedError as error:
        print(error)

    # As a strided tensor, this matrix and its gradient would take 40 GB each.
    size = 100_000
    rushlight.manual_seed(0)
    wanted, inputs = rushlight.rand(size), rushlight.ones(size, 2)
    matrix = rushlight.nn.Parameter(diagonal_matrix(rushlight.zeros(size)))
    optimizer = rushlight.optim.SGD([matrix], lr=0.2)
    for _ in range(10):
        optimizer.zero_grad()
        (matrix @ inputs - wanted.unsqueeze(1)).square().sum().backward()
        optimizer.step()
    assert matrix.grad.layout is diagonal.layout
    rushlight.testing.assert_close(diagonal.values(matrix), wanted)


if __name__ == "__main__":
    main()
