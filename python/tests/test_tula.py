"""The Langevin step."""

import math

import pytest
import torch
from sgtula.torch import SGTULA
from support import assert_near, assert_same, copies, give_gradients, parameter, run


@pytest.mark.parametrize("is_split", [False, True])
@pytest.mark.parametrize("scheme", ["coordinatewise", "uniform"])
def test_the_drift_and_its_one_norm(device, scheme, is_split):
    dtypes = [torch.float32, torch.float64 if is_split else torch.float32, torch.float32]
    weights = [parameter(300, device=device, dtype=dtype) for dtype in dtypes]
    groups = [{"params": weights[:2]}, {"params": weights[2:]}] if is_split else weights
    optimizer = SGTULA(
        groups, 0.04, 2.0, scheme=scheme, inverse_temperature=math.inf, gradient_scale=3
    )
    give_gradients(weights, 0)
    x, h = (
        torch.cat(weights).detach().double(),
        3 * torch.cat([one.grad for one in weights]).double(),
    )
    optimizer.step()
    r = h - 2 * x
    size = r.norm() if scheme == "uniform" else r.abs()
    assert_near(torch.cat(weights), x - 0.04 * (r / (1 + 0.2 * size) + 2 * x))


def test_it_samples_a_gaussian(device):
    x = torch.zeros(4000, device=device, requires_grad=True)
    optimizer = SGTULA([x], lr=0.05, mu=1.0, inverse_temperature=4)
    for _ in range(80):
        x.grad = x.detach().clone()
        optimizer.step()
    # The step's own bias on a Gaussian is known exactly.
    assert x.var().item() == pytest.approx(0.25 / (1 - 0.05 / 2), rel=0.08)


def test_chains_differ_by_default_and_follow_the_global_seed():
    def chain():
        x = torch.zeros(5, requires_grad=True)
        run(SGTULA([x], lr=0.01, mu=1.0), [0])
        return x.tolist()

    torch.manual_seed(3)
    first, second = chain(), chain()
    torch.manual_seed(3)
    assert chain() == first != second


def test_a_warm_up_may_start_at_zero(device):
    weights = [parameter(5, device=device)]
    before, optimizer = copies(weights), SGTULA(weights, lr=0.0, mu=1.0)
    run(optimizer, [0])
    assert_same(weights, before)


def test_an_unstable_step_is_refused():
    with pytest.raises(ValueError, match=r"lr must be below 1 / \(4 mu\)"):
        SGTULA([parameter(3)], lr=0.25, mu=1.0)
