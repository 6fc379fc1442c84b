"""Fits a Gaussian process to noisy readings of a curve, and says how sure it is within them and beyond.

The kernel's settings are learnt by maximising the marginal likelihood, whose gradient passes through Cholesky's factor.
"""

import rushlight as torch
from rushlight import nn
from rushlight.distributions import MultivariateNormal, Normal

NOISE = 0.1


def curve(x):
    return x.sin() + (2.5 * x).cos() / 2


class GaussianProcess(nn.Module):
    """A prior over smooth functions, with a squared-exponential kernel, and the readings that condition it."""

    def __init__(self, x, y):
        super().__init__()
        self.x, self.y = x, y
        self.log_length, self.log_height, self.log_noise = (nn.Parameter(x.new_zeros(())) for _ in range(3))

    def kernel(self, a, b):
        distances = (a[:, None] - b) / self.log_length.exp()
        return (2 * self.log_height - distances.square() / 2).exp()

    def marginal(self):
        """The distribution of the readings, before they are seen."""
        noise = (2 * self.log_noise).exp() * torch.eye(len(self.x))
        return MultivariateNormal(torch.zeros_like(self.y), self.kernel(self.x, self.x) + noise)

    def forward(self, points):
        """The distribution of the function's value at each point, once the readings are seen."""
        factor, cross = self.marginal().scale_tril, self.kernel(self.x, points)
        mean = cross.T @ torch.cholesky_solve(self.y[:, None], factor)[:, 0]
        explained = torch.linalg.solve_triangular(factor, cross, upper=False).square().sum(0)
        return Normal(mean, ((2 * self.log_height).exp() - explained).sqrt())


def main():
    torch.manual_seed(0)
    x = 8 * torch.rand(100, dtype=torch.float64) - 4
    process = GaussianProcess(x, curve(x) + NOISE * torch.randn_like(x))
    optimizer = torch.optim.Adam(process.parameters(), lr=0.1)
    for step in range(101):
        optimizer.zero_grad()
        loss = -process.marginal().log_prob(process.y) / len(x)
        loss.backward()
        optimizer.step()
        if step % 25 == 0:
            length, noise = process.log_length.exp().item(), process.log_noise.exp().item()
            print(f"step {step:3}  loss {loss.item():6.3f}  length {length:.3f}  noise {noise:.3f}")

    points = torch.arange(-3, 8, dtype=torch.float64)
    with torch.no_grad():
        belief = process(points)
    print("    x  truth  prediction (the readings end at 4)")
    for point, truth, mean, spread in zip(points, curve(points), belief.mean, 2 * belief.stddev, strict=True):
        print(f"{point:5.1f} {truth:6.2f} {mean:6.2f} +- {spread:.2f}")
    return process


if __name__ == "__main__":
    main()
