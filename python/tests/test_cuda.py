"""What only a GPU can show."""

import pytest
import torch
from sgtula import _native
from sgtula.torch import SGTULA, SGTheoPouLA
from support import Reference, assert_near, give_gradients, parameter

pytestmark = pytest.mark.skipif(
    not (_native.HAS_CUDA and torch.cuda.is_available()),
    reason="it needs a GPU and the feature cuda",
)
# A few tenths of a second.
LONG_WAIT_CYCLES = 400_000_000


@pytest.mark.parametrize("folded", [False, True])
def test_a_step_is_queued_on_the_current_stream_without_waiting(folded):
    weights, side = parameter(100_000, device="cuda"), torch.cuda.Stream()
    reference, optimizer = Reference(weights), SGTheoPouLA([weights], folded=folded)
    gradients = torch.randn(2, 100_000, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        # The first round loads kernels and allocates, which wait.
        spare = torch.zeros(2, 100_000, device="cuda")
        for gradient, room in zip(gradients, spare, strict=True):
            torch.cuda._sleep(LONG_WAIT_CYCLES)
            weights.grad = room.copy_(gradient)
            optimizer.step()
        assert not side.query()
    side.synchronize()
    for gradient in gradients:
        reference.step(gradient)
    reference.check(weights)


def test_a_grad_scaler_stops_waiting_once_the_bias_correction_has_gone():
    weights = parameter(10, device="cuda")
    optimizer, scaler = SGTheoPouLA([weights], beta1=0.1), torch.amp.GradScaler("cuda")
    for step in range(20):
        optimizer.zero_grad()
        scaler.scale(weights.sum()).backward()
        if step == 19:
            torch.cuda._sleep(LONG_WAIT_CYCLES)
        scaler.step(optimizer)
        scaler.update()
    assert not torch.cuda.current_stream().query()


def test_one_group_on_two_devices():
    weights = [parameter(50), parameter(50, device="cuda")]
    together = [torch.cat([one.detach().cpu() for one in weights]).requires_grad_()]
    give_gradients(weights, 0)
    together[0].grad = torch.cat([one.grad.cpu() for one in weights])
    for some in weights, together:
        SGTULA(some, 0.01, 1.0, scheme="uniform", inverse_temperature=float("inf")).step()
    assert_near(torch.cat([one.cpu() for one in weights]), together[0])


def test_capture_is_refused():
    weights = parameter(10, device="cuda")
    optimizer = SGTheoPouLA([weights])
    give_gradients([weights], 0)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        weights.grad.mul_(2)
        with pytest.raises(RuntimeError, match="cannot be captured"):
            optimizer.step()
    assert not optimizer.state


def test_capture_of_a_folded_backward_is_refused():
    weights = parameter(10, device="cuda")
    optimizer = SGTheoPouLA([weights], folded=True)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        loss = weights.square().sum()
        with pytest.raises(RuntimeError, match="folded backward cannot be captured"):
            loss.backward()
    assert not optimizer.state and weights.grad is None
