"""The step's values, and how it fits in with torch.optim."""

import math
import threading
import time

import pytest
import torch
from sgtula.torch import SGTheoPouLA, _host
from support import (
    Reference,
    assert_near,
    assert_same,
    copies,
    give_gradients,
    loss_of,
    network,
    parameter,
    run,
)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-6), (torch.float64, 1e-13)])
def test_groups_follow_algorithm_1(device, dtype, tolerance):
    options = [{}, {"lr": 0.03, "beta1": 0.5, "eps": 0.01, "weight_decay": 0.0}]
    weights = [parameter(*shape, device=device, dtype=dtype) for shape in [(257, 131), (3,)]]
    references = [Reference(one) for one in weights]
    optimizer = SGTheoPouLA([{"params": w, **o} for w, o in zip(weights, options, strict=True)])
    for seed in range(4):
        run(optimizer, [seed])
        for one, reference, given in zip(weights, references, options, strict=True):
            reference.step(one.grad, **given)
            reference.check(one, tolerance)


def test_schedules_of_lr_beta1_and_eps(device):
    weights = parameter(50, device=device)
    reference, optimizer = Reference(weights), SGTheoPouLA([weights], eps_warmup_steps=4)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: step / 6)
    for step in range(7):
        beta1 = optimizer.param_groups[0]["beta1"] = 0.6 + 0.05 * step
        give_gradients([weights], step, scale=1e-6)
        optimizer.step()
        scheduler.step()
        eps = 3e-4 * (1e-11 / 3e-4) ** min(step / 4, 1)
        reference.step(weights.grad, lr=0.01 * step / 6, beta1=beta1, eps=eps)
        reference.check(weights)


def test_a_missing_gradient_leaves_the_parameter_and_its_correction(device):
    weights = [parameter(9, device=device) for _ in range(3)]
    references, optimizer = [Reference(one) for one in weights], SGTheoPouLA(weights)
    for step in range(6):
        give_gradients(weights[: 1 + step % 2], step)
        optimizer.step()
        for one, reference in zip(weights, references, strict=True):
            if one.grad is not None:
                reference.step(one.grad)
            reference.check(one)
        optimizer.zero_grad()
    assert weights[2] not in optimizer.state


def test_gradients_that_are_not_finite_are_skipped_and_counted(device):
    weights = torch.ones(4, device=device, requires_grad=True)
    optimizer = SGTheoPouLA([weights])
    weights.grad = torch.tensor([math.nan, math.inf, 3e38, 0], device=device)
    optimizer.step()
    assert_near(weights, torch.tensor([1, 1, 0.999 - 0.1 / 0.18, 0.999]))
    assert optimizer.state[weights]["momentum"][:2].tolist() == [0, 0]
    assert [optimizer.take_skipped(), optimizer.take_skipped()] == [2, 0]


def test_counts_survive_many_different_sets_of_gradients(device):
    weights = [parameter(size, device=device) for size in range(1, 71)]
    optimizer = SGTheoPouLA(weights)
    for one in weights:
        one.grad = torch.full_like(one, math.nan)
        optimizer.step()
        one.grad = None
    assert optimizer.take_skipped() == sum(range(1, 71))


def test_a_closure_has_gradients_and_its_loss_is_returned(device):
    model = network(device)
    optimizer = SGTheoPouLA(model.named_parameters(), lr=torch.tensor(0.03))

    def closure():
        optimizer.zero_grad()
        loss = loss_of(model, 0)
        loss.backward()
        return loss

    with torch.no_grad():
        losses = [optimizer.step(closure).item() for _ in range(80)]
    assert losses[-1] < losses[0] / 3


def test_autograd_notices_the_update(device):
    weights, idle = parameter(3, device=device), parameter(3, device=device)
    stale, sound = weights.square().sum(), idle.square().sum()
    give_gradients([weights], 0)
    SGTheoPouLA([weights, idle]).step()
    sound.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.backward()


@pytest.mark.parametrize("master_weights", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_small_updates_reach_16_bit_weights(device, dtype, master_weights):
    weights = torch.ones(8192, device=device, dtype=dtype, requires_grad=True)
    reference = Reference(weights[:1])
    optimizer = SGTheoPouLA([weights], lr=1e-3, master_weights=master_weights)
    weights.grad = torch.full_like(weights, 0.01)
    for _ in range(60):
        optimizer.step()
        reference.step(weights.grad[:1], lr=1e-3)
    if master_weights:
        master = optimizer.state[weights]["master"]
        reference.check(master[:1])
        assert_same([weights], [master.to(dtype)])
    else:
        moved = 1 - weights.double().mean().item()
        assert moved == pytest.approx(1 - reference.weights.item(), rel=0.04)


def test_an_edit_of_the_weights_reaches_their_master_and_spares_the_rest(device):
    weights = parameter(6, device=device, dtype=torch.bfloat16)
    reference, optimizer = Reference(weights), SGTheoPouLA([weights], master_weights=True)
    for seed in range(3):
        weights.detach()[0] = reference.weights[0] = seed
        give_gradients([weights], seed)
        with torch.inference_mode(seed == 0):
            optimizer.step()
        reference.step(weights.grad)
    reference.check(optimizer.state[weights]["master"])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize(("name", "size"), [("bfloat16", 2000), ("8bit", 1000 + 4 * 4)])
def test_narrow_momentum_is_small_and_tracks_the_full_one(device, dtype, name, size):
    weights = torch.zeros(1000, device=device, dtype=dtype, requires_grad=True)
    reference, optimizer = Reference(weights), SGTheoPouLA([weights], momentum_format=name)
    for seed in range(20):
        run(optimizer, [seed])
        reference.step(weights.grad)
    assert (weights.cpu() - reference.weights).norm() < 0.1 * reference.weights.norm()
    assert sum(getattr(value, "nbytes", 0) for value in optimizer.state[weights].values()) == size


def test_noise_has_its_variance_and_is_never_shared(device):
    weights = [torch.zeros(10_000, device=device, requires_grad=True) for _ in range(3)]
    groups = [{"params": weights[:2]}, {"params": weights[2:]}]
    optimizer = SGTheoPouLA(groups, weight_decay=0, inverse_temperature=2)
    for one in weights:
        one.grad = torch.zeros_like(one)
    optimizer.step()
    first = torch.stack(weights).detach()
    optimizer.step()
    draws = torch.cat([first, torch.stack(weights) - first])
    assert_near(draws.cov() / 0.01, torch.eye(6), 0.05)


def test_every_device_gives_the_bits_of_the_cpu(device, monkeypatch):
    dtypes = [torch.float32, torch.bfloat16, torch.float16, torch.float64]
    start = [parameter(20_001, dtype=dtype) for dtype in dtypes]

    def stepped(device, threads):
        monkeypatch.setattr(_host.Host, "threads", staticmethod(lambda: threads))
        weights = copies(start, device)
        run(SGTheoPouLA(weights, momentum_format="8bit", inverse_temperature=1e4), range(3))
        return weights

    found = stepped(device, 3)
    monkeypatch.undo()
    assert_same(found, stepped("cpu", 1))


def test_a_pytorch_without_the_exchange_api(device, monkeypatch):
    monkeypatch.setattr(_host.Host, "exchange_api", None)
    weights = [parameter(*shape, device=device) for shape in [(), (1, 5, 1), (0,)]]
    weights.append(torch.randn(9, 4, device=device)[2:].t().requires_grad_())
    references = [Reference(one) for one in weights]
    run(SGTheoPouLA(weights), [0])
    for one, reference in zip(weights, references, strict=True):
        reference.step(one.grad)
        reference.check(one)


def test_step_inside_torch_compile():
    weights = parameter(5)
    reference, optimizer = Reference(weights), SGTheoPouLA([weights])
    step = torch.compile(lambda: optimizer.step(), backend="eager")
    for seed in range(3):
        give_gradients([weights], seed)
        step()
        reference.step(weights.grad)
    reference.check(weights)


def test_other_threads_run_during_a_step():
    weights = torch.zeros(1 << 19, requires_grad=True)
    weights.grad = torch.ones_like(weights)
    optimizer, values = (
        SGTheoPouLA([weights], inverse_temperature=math.inf),
        weights.detach().numpy(),
    )
    seen_half_done = threading.Event()

    def step_until_seen():
        deadline = time.monotonic() + 20
        while not seen_half_done.is_set() and time.monotonic() < deadline:
            values[:] = 0
            optimizer.step()

    stepper = threading.Thread(target=step_until_seen)
    stepper.start()
    while stepper.is_alive():
        # The two ends are read in one go, under the GIL. Zeroing never leaves the last behind.
        first, last = values[:: len(values) - 1].tolist()
        if first != 0 and last == 0:
            seen_half_done.set()
    assert seen_half_done.is_set()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lr": -1}, "lr must be from 0"),
        ({"lr": math.nan}, "lr must be from 0"),
        ({"lr": "0.1"}, "lr cannot be '0.1'"),
        ({"beta1": 1}, "beta1 must be"),
        ({"eps": 0}, "^eps must be above 0"),
        ({"first_eps": 0}, "first_eps must be above 0"),
        ({"eps_warmup_steps": -1}, "eps_warmup_steps cannot be -1"),
        ({"weight_decay": 101}, "weight_decay must be at most 1 / lr"),
        ({"inverse_temperature": 0}, "inverse_temperature must be"),
        ({"momentum_format": "int4"}, "momentum_format must be one of 'full'"),
    ],
)
def test_bad_options_are_refused_before_anything_changes(options, message):
    weights = [parameter(3), parameter(3)]
    before = copies(weights)
    with pytest.raises(ValueError, match=message):
        SGTheoPouLA(weights, **options)
    optimizer = SGTheoPouLA(weights[:1])
    with pytest.raises(ValueError, match=message):
        optimizer.add_param_group({"params": weights[1:], **options})
    optimizer.add_param_group({"params": weights[1:]})
    optimizer.param_groups[1].update(options)
    with pytest.raises(ValueError, match=message):
        run(optimizer, [0])
    assert_same(weights, before)
