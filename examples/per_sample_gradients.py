"""Finds mislabelled points by the size of their own gradients, and gives a fit error bars from its Hessian.

python -m rushlight examples/per_sample_gradients.py
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.func import functional_call, grad, jacfwd, jacrev, vmap


def find_mislabelled(count=400, wrong=8):
    """A trained model has little to learn from a good example, so the largest gradients point at the bad ones."""
    labels = torch.arange(count) % 2
    points = torch.randn(count, 2) * 0.5 + (labels.unsqueeze(1) * 2 - 1) * 1.5
    labels[:wrong] = 1 - labels[:wrong]
    model = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        F.cross_entropy(model(points), labels).backward()
        optimizer.step()

    def loss(weights, point, label):
        return F.cross_entropy(functional_call(model, weights, (point,)), label)

    weights = {name: weight.detach() for name, weight in model.named_parameters()}
    # The weights are shared, and the points and labels are mapped over: a gradient for each point, in one pass.
    gradients = vmap(grad(loss), in_dims=(None, 0, 0))(weights, points, labels)
    sizes = torch.cat([each.flatten(1) for each in gradients.values()], 1).norm(dim=1)
    print(f"mislabelled:       {list(range(wrong))}")
    print(f"largest gradients: {sorted(sizes.topk(wrong).indices.tolist())}")


def fit_with_error_bars(noise=0.05):
    """Newton's method on a damped wave. The inverse of the last Hessian is the covariance of the estimates."""
    times = torch.linspace(0, 6, 200, dtype=torch.float64)

    def wave(parameters):
        height, decay, frequency = parameters
        return height * torch.exp(-decay * times) * torch.cos(frequency * times)

    truth = torch.tensor([2.0, 0.4, 3.0], dtype=torch.float64)
    measured = wave(truth) + noise * torch.randn_like(times)

    def surprise(parameters):
        return ((wave(parameters) - measured) / noise).square().sum() / 2

    hessian = jacfwd(jacrev(surprise))
    estimate = torch.tensor([1.8, 0.45, 2.95], dtype=torch.float64)
    for _ in range(8):
        estimate = estimate - torch.linalg.solve(hessian(estimate), grad(surprise)(estimate))
    errors = torch.linalg.inv(hessian(estimate)).diagonal().sqrt()
    for name, value, error, true in zip(("height", "decay", "frequency"), estimate, errors, truth, strict=True):
        print(f"{name:10} {value:.3f} +- {error:.3f}  (true: {true:.3f})")


if __name__ == "__main__":
    torch.manual_seed(0)
    find_mislabelled()
    fit_with_error_bars()
