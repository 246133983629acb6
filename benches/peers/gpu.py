"""Our CUDA update beside one of PyTorch's. Prints both times as JSON. gpu_check runs this."""

import argparse
import json

import torch

import optimisers
from harness import SMALL_TENSORS, Contender, ours, peer, race
from optimisers import Step


def timed_by_events(step: Step) -> Contender:
    def batch(steps: int) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(steps):
            step()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3 / steps

    return lambda seconds: batch(max(3, int(seconds / batch(3))))


def replayed(step: Step) -> Step:
    """Spares PyTorch its work on the host, which is most of the time on a list of small tensors.

    The caller must keep `step`, since the graph does not keep its tensors alive.
    """
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return lambda: graph.replay()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", help="ours, such as theopoula-bf16")
    parser.add_argument("rival", choices=["fused", "compiled"])
    parser.add_argument("size", help="parameters in one tensor, or `list` for 500 small ones")
    parser.add_argument("--torch-device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--compile-only", action="store_true", help="fill PyTorch's cache")
    arguments = parser.parse_args()

    sizes = SMALL_TENSORS if arguments.size == "list" else [int(arguments.size)]
    device = arguments.torch_device
    if arguments.rival == "compiled":
        step = optimisers.compiled_algorithm_1(sizes, device)
    else:
        dtype = torch.bfloat16 if arguments.workload.endswith("bf16") else torch.float32
        step = optimisers.fused_adamw(sizes, device, dtype)
    step()
    if arguments.compile_only:
        return

    contenders = {"ours": ours(arguments.workload, sizes, "--cuda")}
    if device == "cuda":
        contenders |= {"called": timed_by_events(step), "replayed": timed_by_events(replayed(step))}
    else:
        contenders["called"] = peer(step)
    print(json.dumps({"torch": torch.__version__, **race(contenders, rounds=7, seconds=0.05)}))


if __name__ == "__main__":
    main()
