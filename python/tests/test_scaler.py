"""GradScaler."""

import math
from functools import partial

import pytest
import torch
from sgtula.torch import SGTULA, SGTheoPouLA
from support import Reference, assert_near, parameter


def scaled_step(scaler, optimizer, weights, gradient, unscales=False):
    optimizer.zero_grad()
    scaler.scale((weights * gradient).float().sum()).backward()
    if unscales:
        scaler.unscale_(optimizer)
    scaler.step(optimizer)
    scaler.update()


# With no momentum there is no bias correction after one step, and a GPU then skips by itself.
@pytest.mark.parametrize("beta1", [0.82, 0.0])
@pytest.mark.parametrize("unscales", [False, True])
def test_gradients_are_unscaled_and_overflows_skipped_whole(device, unscales, beta1):
    weights = parameter(100, device=device)
    reference, optimizer = Reference(weights), SGTheoPouLA([weights], beta1=beta1)
    scaler = torch.amp.GradScaler(device, init_scale=1024.0)
    for step in range(7):
        gradient = torch.randn_like(weights)
        if step in (0, 4):
            gradient[3] = math.inf
        else:
            reference.step(gradient, beta1=beta1)
        scaled_step(scaler, optimizer, weights, gradient, unscales)
        reference.check(weights)
    assert scaler.get_scale() == 256 and optimizer.take_skipped() == 0
    # The scale must not linger.
    weights.grad = torch.randn_like(weights)
    optimizer.step()
    reference.step(weights.grad, beta1=beta1)
    reference.check(weights)


@pytest.mark.parametrize("beta1", [0.82, 0.0])
@pytest.mark.parametrize("exponent", [-60, 64, 100, 127])
def test_any_scale_is_undone(device, exponent, beta1):
    weights = parameter(100, device=device)
    reference, optimizer = Reference(weights), SGTheoPouLA([weights], beta1=beta1, eps=0.1)
    scaler = torch.amp.GradScaler(device, init_scale=2.0**exponent, growth_interval=1)
    for _ in range(5):
        gradient = torch.rand_like(weights)
        scaled_step(scaler, optimizer, weights, gradient)
        reference.step(gradient, beta1=beta1, eps=0.1)
    reference.check(weights)
    assert scaler.get_scale() == 2.0 ** min(exponent + 5, 127)


def test_float16_parameters_with_master_weights(device):
    weights = parameter(100, device=device, dtype=torch.float16)
    reference, optimizer = Reference(weights), SGTheoPouLA([weights], master_weights=True)
    gradient = torch.randn_like(weights)
    scaled_step(torch.amp.GradScaler(device, init_scale=64.0), optimizer, weights, gradient)
    reference.step(gradient)
    reference.check(optimizer.state[weights]["master"])


@pytest.mark.parametrize("scheme", ["coordinatewise", "uniform"])
@pytest.mark.parametrize(("scale", "gradient_scale"), [(65536.0, 5.0), (2.0**100, 0.01)])
def test_the_langevin_step(device, scheme, scale, gradient_scale):
    scaled, plain = (torch.ones(100, device=device, requires_grad=True) for _ in range(2))
    make = partial(SGTULA, lr=0.01, mu=1.0, scheme=scheme, gradient_scale=gradient_scale, seed=1)
    optimizer, scaler = make([scaled]), torch.amp.GradScaler(device, init_scale=scale)
    plain.grad = torch.randn_like(plain)
    make([plain]).step()
    for gradient in plain.grad, plain.grad * math.inf:
        scaled_step(scaler, optimizer, scaled, gradient)
        assert_near(scaled, plain)
