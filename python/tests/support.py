"""The steps in plain float64, and things to step."""

import math

import torch
from torch import nn


class Reference:
    """Algorithm 1 on one tensor."""

    def __init__(self, weights):
        self.weights = weights.detach().to("cpu", torch.float64, copy=True)
        self.momentum, self.product = torch.zeros_like(self.weights), 1.0

    def step(self, gradient, lr=0.01, beta1=0.82, eps=1e-11, weight_decay=0.1):
        m = self.momentum = beta1 * self.momentum + (1 - beta1) * gradient.double().cpu()
        self.product *= beta1
        s = math.sqrt(lr)
        boosted = (1 + s / (eps + m.abs())) * m / (1 + s * m.abs())
        self.weights = (1 - lr * weight_decay) * self.weights - lr / (1 - self.product) * boosted

    def check(self, weights, tolerance=2e-6):
        assert_near(weights, self.weights, tolerance)


def assert_near(found, expected, tolerance=2e-6):
    found, expected = (tensor.detach().double().cpu() for tensor in (found, expected))
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)


def assert_same(found, expected):
    torch.testing.assert_close(list(found), list(expected), rtol=0, atol=0, check_device=False)


def parameter(*shape, device="cpu", dtype=torch.float32):
    return nn.Parameter(torch.randn(shape, dtype=torch.float64).to(device, dtype))


def copies(parameters, device=None):
    return [nn.Parameter(one.detach().to(device or one.device, copy=True)) for one in parameters]


def give_gradients(parameters, seed, scale=1.0):
    """The same on every device."""
    generator = torch.Generator().manual_seed(seed)
    for one in parameters:
        one.grad = (torch.randn(one.shape, generator=generator) * scale).to(one)


def run(optimizer, seeds):
    for seed in seeds:
        give_gradients([one for group in optimizer.param_groups for one in group["params"]], seed)
        optimizer.step()


def network(device="cpu"):
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(8, 40), nn.Tanh(), nn.Linear(40, 1)).to(device)


def loss_of(model, seed):
    x = torch.randn(32, 8, generator=torch.Generator().manual_seed(seed))
    x = x.to(next(model.parameters()))
    return (model(x)[:, 0] - x[:, 0] * x[:, 1]).square().mean()
