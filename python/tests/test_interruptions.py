"""Steps that are broken off, or cannot start."""

import ctypes
import signal
from functools import partial

import pytest
import torch
from sgtula import _native
from sgtula.torch import SGTheoPouLA, _host
from support import Reference, parameter


@pytest.fixture
def interrupted(ctrl_c, monkeypatch):
    """Expects a step on the CPU, and sends SIGINT just before its kernels run."""
    # Python would handle the signal at once if this were Python code.
    send = partial(ctypes.CDLL(None)["raise"], int(signal.SIGINT))
    monkeypatch.setattr(_host.Host, "threads", staticmethod(send))
    return pytest.raises(KeyboardInterrupt)


@pytest.mark.parametrize("folded", [False, True])
def test_ctrl_c_waits_for_the_whole_step(interrupted, folded):
    with_gaps = torch.randn(20)[::2].requires_grad_()
    reference, optimizer = Reference(with_gaps), SGTheoPouLA([with_gaps], folded=folded)
    dense = parameter(3)
    optimizer.add_param_group({"params": dense})
    (with_gaps.sum() + dense.sum()).backward()
    version = dense._version
    with interrupted:
        optimizer.step()
    reference.step(torch.ones(10))
    reference.check(with_gaps)
    assert dense._version > version
    optimizer.zero_grad()


@pytest.mark.parametrize("folded", [False, True])
def test_capture_is_refused_before_any_state_is_made(monkeypatch, folded):
    weights = parameter(3)
    optimizer = SGTheoPouLA([weights], folded=folded)
    for name in "is_initialized", "is_current_stream_capturing":
        monkeypatch.setattr(torch.cuda, name, lambda: True)
    with pytest.raises(RuntimeError, match="folded backward" if folded else "step cannot be"):
        weights.sum().backward()
        optimizer.step()
    assert not optimizer.state


def test_a_loss_scale_does_not_outlast_a_step_that_was_broken_off(interrupted, monkeypatch):
    weights, scaler = parameter(3), torch.amp.GradScaler("cpu")
    reference, optimizer = Reference(weights), SGTheoPouLA([weights], eps=1.0)
    scaler.scale(weights.sum()).backward()
    with interrupted:
        scaler.step(optimizer)
    monkeypatch.undo()
    scaler.step(optimizer)
    for _ in range(2):
        reference.step(torch.ones(3), eps=1.0)
    reference.check(weights)


def test_a_full_gpu_gets_pytorchs_cache_back(monkeypatch):
    def full():
        raise _native.NoRoom("the GPU is out of memory")

    weights = parameter(3)
    reference, optimizer = Reference(weights), SGTheoPouLA([weights])
    weights.sum().backward()
    monkeypatch.setattr(_host.Host, "threads", staticmethod(full))
    with pytest.raises(torch.cuda.OutOfMemoryError):
        optimizer.step()
    monkeypatch.setattr(torch.cuda, "empty_cache", monkeypatch.undo)
    optimizer.step()
    reference.step(weights.grad)
    reference.check(weights)
