"""The manual's examples."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def first_example(page):
    return re.search(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def test_sampling():
    pytest.importorskip("arviz")
    names = {}
    exec(first_example("python.md"), names)
    assert names["result"].converged and names["result"].draws.shape == (4, 1000, 3)


def test_training():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    model, inputs, loss_function = torch.nn.Linear(3, 1), torch.randn(32, 3), torch.nn.MSELoss()
    targets = 0.2 * inputs[:, :1]
    loader = [(inputs, targets)] * 800
    exec(first_example("pytorch.md"), dict(model=model, loader=loader, loss_function=loss_function))
    assert loss_function(model(inputs), targets) < 1e-3
