"""Two gloo ranks on loopback, forks and threads."""

import multiprocessing
import sys
from datetime import timedelta

import pytest
import torch
from sgtula.torch import SGTULA, SGTheoPouLA
from sgtula.torch._host import Host
from support import assert_near, assert_same, loss_of, network, parameter, run
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

OPTIONS = {"eps": 1e-3, "inverse_temperature": 1e4}


def train(model, batches_at, **options):
    optimizer = SGTheoPouLA(model.parameters(), **OPTIONS, **options)
    for step in range(4):
        optimizer.zero_grad()
        torch.stack([loss_of(model, seed) for seed in batches_at(step)]).mean().backward()
        optimizer.step()
    return torch.cat([one.detach().flatten() for one in model.parameters()])


def rank_main(rank, directory):
    torch.set_num_threads(1)
    early = network()
    early_optimizer = SGTheoPouLA(early.parameters(), folded=True)
    distributed.init_process_group(
        "gloo", f"file://{directory}/store", timedelta(seconds=60), world_size=2, rank=rank
    )
    results = []
    for options in {}, {"momentum_format": "8bit"}:
        model = DistributedDataParallel(network(), gradient_as_bucket_view=bool(options))
        results.append(train(model, lambda step: [2 * step + rank], **options))
    with pytest.raises(RuntimeError, match="more than one rank"):
        SGTheoPouLA(network().parameters(), folded=True)
    with pytest.raises(RuntimeError, match="more than one rank"):
        loss_of(early, 0).backward()
    early_optimizer.remove_hooks()
    with pytest.raises(ValueError, match="give SGTULA a seed"):
        SGTULA(early.parameters(), lr=0.01, mu=1.0)
    torch.save(results, directory / f"{rank}.pt")
    distributed.barrier()
    distributed.destroy_process_group()


def run_all(context, target, arguments):
    children = [context.Process(target=target, args=one, daemon=True) for one in arguments]
    for child in children:
        child.start()
    for child in children:
        child.join(300)
    assert [child.exitcode for child in children] == [0] * len(children)


def test_replicas_stay_identical_and_match_one_process(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    # Autograd refuses to run in a fork of a process that has used it. A server imports PyTorch once.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["sgtula.torch"])
    run_all(context, rank_main, [(rank, tmp_path) for rank in range(2)])
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert_same(first, second)
    assert_near(first[0], train(network(), lambda step: [2 * step, 2 * step + 1]))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_step_in_a_forked_child(monkeypatch):
    monkeypatch.setattr("sgtula.torch._host.Host.threads", staticmethod(lambda: 2))
    weights = parameter(100_000)
    optimizer, values = SGTheoPouLA([weights]), weights.detach().numpy()
    run(optimizer, [0])

    def step_everything():
        before = values.copy()
        optimizer.step()
        assert (values != before).mean() > 0.99

    run_all(multiprocessing.get_context("fork"), step_everything, [()])


@pytest.mark.skipif(sys.platform != "linux", reason="PyTorch's OpenMP may lack GNU's interface")
def test_pytorchs_threads_give_the_bits_of_our_own(monkeypatch):
    assert Host.openmp or not torch.backends.openmp.is_available()
    monkeypatch.setattr(Host, "threads", staticmethod(lambda: 3))
    results = []
    for entry in Host.openmp, 0:
        monkeypatch.setattr(Host, "openmp", entry)
        torch.manual_seed(0)
        weights = parameter(300_000)
        run(SGTheoPouLA([weights]), [0, 1])
        results.append(weights.detach())
    assert torch.equal(*results)
