import os
import signal

import pytest
from sgtula import _native


@pytest.fixture(params=["cpu", "cuda", "emulated"])
def device(request, monkeypatch):
    """An emulated device has tensors on the CPU, which the CUDA backend steps on the stand-in."""
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    if request.param != "cpu" and not _native.HAS_CUDA:
        pytest.skip("sgtula was built without the feature cuda")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    if request.param != "emulated":
        return request.param
    if "stand-in" not in os.environ.get("LD_LIBRARY_PATH", ""):
        pytest.skip("the stand-in driver is not in LD_LIBRARY_PATH")
    import emulation

    emulation.install(monkeypatch)
    return "cpu"


@pytest.fixture
def ctrl_c():
    """Has SIGINT raise KeyboardInterrupt. A shell starts background jobs with it ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, earlier) is signal.default_int_handler
