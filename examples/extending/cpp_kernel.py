"""A C++ kernel: discounted sums of future rewards, a recurrence that is slow as a Python loop.

The first run compiles it, in a few seconds. Later runs load it from the cache.
"""

import timeit

import rushlight
from rushlight.declare import Tensor, output, primitive
from rushlight.utils.cpp_extension import load_inline

SOURCE = """
template <class T>
void discount(Accessor<T, 2> out, Accessor<const T, 2> rewards, double factor) {
  const int64_t rows = out.size(0), steps = out.size(1);
  require(rewards.size(0) == rows && rewards.size(1) == steps, "the shapes differ");
  parallel_for(rows, grain_for(steps), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      T total = 0;
      for (int64_t step = steps - 1; step >= 0; --step) out(row, step) = total = rewards(row, step) + T(factor) * total;
    }
  });
}
RL_KERNEL(discount, Floats);  // float32 and float64, and the half-precision types by way of float32
"""
kernels = load_inline("returns", SOURCE)


def discounted_derivative(grad, factor):
    # A reward counts towards the earlier steps, so gradients are discounted the other way.
    return discounted(grad.flip(1), factor).flip(1)


@primitive(namespace="returns", grads={"rewards": discounted_derivative})
def discounted(rewards: Tensor, factor: float) -> Tensor:
    """For each step of each row, its reward plus `factor` times the same for the next step."""
    if rewards.ndim != 2:
        raise RuntimeError(f"expected a matrix, got shape {list(rewards.shape)}")
    out = output(rewards.shape, rewards.dtype, rewards)
    kernels.discount(out, rewards, factor)
    return out


def discounted_in_python(rewards, factor):
    totals = [0]
    for column in reversed(rewards.unbind(1)):
        totals.append(column + factor * totals[-1])
    return rushlight.stack(totals[:0:-1], dim=1)


def main():
    rewards = rushlight.rand(64, 2000)
    rushlight.testing.assert_close(discounted(rewards, 0.9), discounted_in_python(rewards, 0.9))
    few = rushlight.rand(2, 5, dtype=rushlight.float64, requires_grad=True)
    print("derivatives agree with finite differences:", rushlight.autograd.gradcheck(discounted, (few, 0.9)))
    for function in (discounted, discounted_in_python):
        seconds = min(timeit.repeat(lambda function=function: function(rewards, 0.9), number=1, repeat=5))
        print(f"{function.__name__}: {seconds * 1000:.2f} ms")


if __name__ == "__main__":
    main()
