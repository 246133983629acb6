"""state_dict and pickling."""

import copy
import io
import pickle
from functools import partial

import pytest
import torch
from sgtula.torch import SGTULA, SGTheoPouLA
from support import assert_same, copies, parameter, run

OPTIMISERS = {
    "plain": partial(SGTheoPouLA, eps_warmup_steps=5, first_eps=1.0),
    "bfloat16": partial(SGTheoPouLA, momentum_format="bfloat16", inverse_temperature=100.0),
    "8bit": partial(SGTheoPouLA, momentum_format="8bit", seed=7),
    "master": partial(SGTheoPouLA, master_weights=True),
    "folded": partial(SGTheoPouLA, folded=True),
    "tula": partial(SGTULA, lr=0.01, mu=1.0, master_weights=True),
}


def mixed(device):
    dtypes = [torch.float32, torch.bfloat16, torch.float16, torch.float64]
    weights = [parameter(6, 5, 4, 3, device=device, dtype=dtype) for dtype in dtypes]
    weights[1].data = weights[1].data.contiguous(memory_format=torch.channels_last)
    return weights


@pytest.mark.parametrize("kind", OPTIMISERS)
def test_a_loaded_state_continues_bit_for_bit(device, kind):
    weights, file = mixed(device), io.BytesIO()
    optimizer = OPTIMISERS[kind](weights)
    run(optimizer, range(3))
    torch.save(optimizer.state_dict(), file)
    file.seek(0)
    resumed_weights = copies(weights)
    resumed = OPTIMISERS[kind](resumed_weights, lr=0.2)
    resumed.load_state_dict(torch.load(file, map_location="cpu", weights_only=True))
    for one in optimizer, resumed:
        run(one, range(3, 7))
    assert_same(resumed_weights, weights)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
@pytest.mark.parametrize("kind", OPTIMISERS)
def test_a_copy_continues_bit_for_bit(device, kind, clone):
    weights = mixed(device)
    optimizer = OPTIMISERS[kind](weights)
    run(optimizer, range(2))
    cloned_weights, cloned = clone((weights, optimizer))
    for one, its_weights in [(optimizer, weights), (cloned, cloned_weights)]:
        one.zero_grad()
        sum(w.square().sum() for w in its_weights).backward()
        assert (its_weights[0].grad is None) == (kind == "folded")
        one.step()
    assert_same(cloned_weights, weights)


@pytest.mark.parametrize("master_weights", [False, True])
def test_8_bit_momentum_can_be_made_contiguous_for_saving(device, master_weights):
    one = parameter(8, 64, 5, 5, device=device, dtype=torch.bfloat16)
    one.data = one.data.contiguous(memory_format=torch.channels_last)
    make = partial(SGTheoPouLA, momentum_format="8bit", master_weights=master_weights)
    optimizer = make([one])
    run(optimizer, [0])
    saved, resumed_weights = copy.deepcopy(optimizer.state_dict()), copies([one])
    for name, value in saved["state"][0].items():
        if isinstance(value, torch.Tensor):
            saved["state"][0][name] = value.contiguous()
    resumed = make(resumed_weights)
    resumed.load_state_dict(saved)
    for each in optimizer, resumed:
        run(each, [1, 2])
    assert_same(resumed_weights, [one])


def test_loading_shares_nothing_and_runs_the_users_hooks():
    weights = parameter(4, dtype=torch.bfloat16)
    source, loaded, seen = SGTheoPouLA([weights]), SGTheoPouLA([weights]), []
    run(source, [0])
    momentum = source.state[weights]["momentum"].clone()
    loaded.register_load_state_dict_pre_hook(lambda _, it: seen.append(it["state"][0]["momentum"]))
    loaded.register_load_state_dict_post_hook(lambda it: seen.append(it.state[weights]["momentum"]))
    loaded.load_state_dict(source.state_dict())
    run(source, [1])
    assert_same(seen[1:], [momentum])
    assert seen[0] is source.state[weights]["momentum"]


def test_a_state_that_does_not_fit_changes_nothing():
    weights = parameter(4)
    optimizer = SGTheoPouLA([weights], lr=0.02)
    others = {
        "cannot load this state": torch.optim.AdamW([parameter(4)]),
        "does not have its shape": SGTheoPouLA([parameter(5)]),
        "doesn't match the size": SGTheoPouLA([parameter(4), parameter(4)]),
    }
    for message, other in others.items():
        run(other, [0])
        with pytest.raises(ValueError, match=message):
            optimizer.load_state_dict(other.state_dict())
    assert not optimizer.state and optimizer.param_groups[0]["lr"] == 0.02
