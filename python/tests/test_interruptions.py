"""Steps that are broken off, or cannot start."""

import ctypes
import signal
from functools import partial

import pytest
import torch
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
