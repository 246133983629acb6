"""Folded mode."""

import gc
import math

import pytest
import torch
from sgtula.torch import SGTULA, SGTheoPouLA
from support import Reference, assert_near, assert_same, loss_of, network, parameter
from torch import nn


def test_it_equals_the_plain_step_over_micro_batches_and_schedules(device):
    def trained(folded):
        model = network(device)
        model[0].bias.requires_grad_(False)
        optimizer = SGTheoPouLA(model[0].parameters(), eps=1e-3, folded=folded)
        optimizer.add_param_group({"params": model[2].parameters(), "lr": 0.02})
        for step in range(6):
            model[0].bias.requires_grad_(step in (2, 4))
            optimizer.param_groups[0]["beta1"] = 0.15 * step
            optimizer.zero_grad()
            for part in range(3):
                (loss_of(model, 3 * step + part) / 3).backward()
                assert all(one.grad is None for one in model.parameters()) == folded
            optimizer.step()
        return torch.cat([one.flatten() for one in model.parameters()])

    assert_near(trained(True), trained(False))


def test_16_bit_weights_fold_into_float32(device):
    weights = parameter(300, device=device, dtype=torch.bfloat16)
    reference, gradient = Reference(weights), torch.randn_like(weights)
    optimizer = SGTheoPouLA([weights], folded=True, master_weights=True)
    for _ in range(64):
        weights.backward(gradient)
    optimizer.step()
    reference.step(64 * gradient)
    reference.check(optimizer.state[weights]["master"])


def test_a_momentum_that_is_not_finite_is_reset_and_counted(device):
    weights = torch.ones(2, device=device, requires_grad=True)
    optimizer = SGTheoPouLA([weights], folded=True)
    weights.backward(torch.tensor([math.inf, 1], device=device))
    optimizer.step()
    assert weights[0] == 1 and weights[1] < 1 and optimizer.take_skipped() == 1
    assert optimizer.state[weights]["momentum"][0] == 0


def test_saving_between_micro_batches(device):
    models = network(device), network(device)
    first, second = (SGTheoPouLA(model.parameters(), folded=True) for model in models)
    loss_of(models[0], 0).backward()
    second.load_state_dict(first.state_dict())
    with pytest.raises(ValueError, match="needs folded=True"):
        SGTheoPouLA(network(device).parameters()).load_state_dict(first.state_dict())
    for model, optimizer in zip(models, (first, second), strict=True):
        loss_of(model, 1).backward()
        optimizer.step()
    assert_same(*(model.parameters() for model in models))


def test_the_hooks_go_with_the_optimiser():
    weights = parameter(3)
    earlier, later = SGTheoPouLA([weights], folded=True), SGTheoPouLA([weights], folded=True)
    with pytest.raises(RuntimeError, match="remove_hooks"):
        weights.sum().backward()
    earlier.remove_hooks()
    weights.sum().backward()
    assert weights.grad is None and weights in later.state
    del later
    gc.collect()
    weights.sum().backward()
    assert weights.grad.tolist() == [1, 1, 1]


@pytest.mark.parametrize("make", [SGTheoPouLA, lambda weights: SGTULA(weights, 0.01, 1.0)])
def test_an_optimiser_that_would_get_no_gradients_says_so(make):
    weights = parameter(3)
    folded, plain = SGTheoPouLA([weights], folded=True), make([weights])
    weights.sum().backward()
    with pytest.raises(RuntimeError, match="takes this one's gradients"):
        plain.step()
    folded.remove_hooks()
    plain.step()


def test_a_function_may_give_no_gradient():
    class Stop(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.sum())
        backward = staticmethod(lambda *_: None)

    weights = parameter(3)
    optimizer = SGTheoPouLA([weights], folded=True)
    Stop.apply(weights).backward()
    optimizer.step()
    assert not optimizer.state


def scale_the_loss(weights, optimizer):
    scaler = torch.amp.GradScaler("cpu")
    scaler.scale(weights.sum()).backward()
    scaler.step(optimizer)


def discard(weights, optimizer):
    weights.sum().backward()
    optimizer.zero_grad()


def change_beta1(weights, optimizer):
    weights.sum().backward()
    optimizer.param_groups[0]["beta1"] = 0.9
    optimizer.step()


def replace_the_gradient(weights, optimizer):
    weights.sum().backward()
    weights.grad = torch.zeros_like(weights)
    optimizer.step()


def tie(weights, optimizer):
    optimizer.param_groups[0]["params"].append(nn.Parameter(weights.data))
    weights.sum().backward()
    optimizer.step()


REFUSED = {
    "make a new optimiser": scale_the_loss,
    "cannot discard": discard,
    "beta1 is 0.9": change_beta1,
    "set after backward": replace_the_gradient,
    "one Parameter": tie,
    "create_graph": lambda w, _: w.square().sum().backward(create_graph=True),
    "sparse": lambda w, _: torch.embedding(w, torch.tensor([0]), sparse=True).sum().backward(),
}


@pytest.mark.filterwarnings("ignore:Using backward")
@pytest.mark.parametrize("message", REFUSED)
def test_what_it_cannot_get_right_is_refused(message):
    weights = torch.ones(2, 2, requires_grad=True)
    optimizer = SGTheoPouLA([weights], folded=True)
    with pytest.raises(RuntimeError, match=message):
        REFUSED[message](weights, optimizer)
    assert (weights == 1).all()


@pytest.mark.parametrize("name", ["bfloat16", "8bit"])
def test_narrow_momentum_is_refused(name):
    with pytest.raises(ValueError, match="'full' in folded mode"):
        SGTheoPouLA([parameter(3)], momentum_format=name, folded=True)
