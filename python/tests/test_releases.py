"""Each release's state_dicts, which every later one must load and continue.

To add a release, run this file with it installed. Never write an earlier one's again.
"""

from copy import deepcopy
from functools import partial
from pathlib import Path

import pytest
import sgtula
import torch
from sgtula.torch import SGTULA, SGTheoPouLA
from support import assert_near, give_gradients, parameter, run
from torch import nn

STORE = Path(__file__).parent / "releases"
# No weight is rounded at random, so every device gives about the same.
KINDS = {
    "plain": (SGTheoPouLA, torch.float32, {"beta1": 0.6, "first_eps": 1.0, "eps_warmup_steps": 9}),
    "8bit": (SGTheoPouLA, torch.float32, {"momentum_format": "8bit", "eps": 1.0}),
    "master": (SGTheoPouLA, torch.bfloat16, {"master_weights": True, "eps": 1.0}),
    "tula": (partial(SGTULA, lr=0.01, mu=1.0), torch.float32, {"scheme": "uniform"}),
}


def exact_weights(optimizer):
    [weights] = optimizer.param_groups[0]["params"]
    return optimizer.state[weights].get("master", weights).detach()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("file", sorted(STORE.iterdir()), ids=lambda file: file.stem)
def test_a_released_state_continues(device, file, kind):
    stored = torch.load(file, weights_only=True)[kind]
    weights = nn.Parameter(stored["weights"].to(device))
    weights.grad = stored["gradient"].to(device)
    optimizer = KINDS[kind][0]([weights])
    optimizer.load_state_dict(stored["state"])
    optimizer.step()
    assert_near(exact_weights(optimizer), stored["next_weights"], 1e-5)


def record(make, dtype, options):
    weights = parameter(2, 16, 3, 3, dtype=dtype)
    weights.data = weights.data.contiguous(memory_format=torch.channels_last)
    optimizer = make([weights], **options)
    run(optimizer, range(3))
    give_gradients([weights], 3)
    stored = deepcopy(
        {"weights": weights.detach(), "gradient": weights.grad, "state": optimizer.state_dict()}
    )
    optimizer.step()
    return {**stored, "next_weights": exact_weights(optimizer)}


if __name__ == "__main__":
    with (STORE / f"{sgtula.__version__}.pt").open("xb") as file:
        torch.save({kind: record(*recipe) for kind, recipe in KINDS.items()}, file)
