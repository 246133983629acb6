"""The manual's examples."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def run_first_example(page, **names):
    source = re.search(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]
    exec(source, names)  # noqa: S102 (the text is our own)
    return names


def test_sampling():
    pytest.importorskip("arviz")
    result = run_first_example("python.md")["result"]
    assert result.converged and result.draws.shape == (4, 1000, 3)


def test_training():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    model, inputs, loss_function = torch.nn.Linear(3, 1), torch.randn(32, 3), torch.nn.MSELoss()
    targets = 0.2 * inputs[:, :1]
    loader = [(inputs, targets)] * 800
    run_first_example("pytorch.md", model=model, loader=loader, loss_function=loss_function)
    assert loss_function(model(inputs), targets) < 1e-3
