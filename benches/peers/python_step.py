"""`optimizer.step()` of sgtula.torch beside that of PyTorch's fused AdamW, and their state."""

import argparse
import json
import math
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import cycle

import torch
from sgtula.torch import SGTheoPouLA
from torch.optim import AdamW, Optimizer

from harness import KI, MI, SMALL_TENSORS, Contender, race, ratio, row, table

WIDTH = 128
# A transformer of two layers, with biases and gains.
BLOCK = [(3 * WIDTH, WIDTH), (WIDTH, WIDTH), (4 * WIDTH, WIDTH), (WIDTH, 4 * WIDTH)]
BLOCK_SIZES = [size for shape in BLOCK for size in (math.prod(shape), shape[0])] + [WIDTH] * 4
# After `zero_grad()`, backward may put each gradient at a new address.
MOVED = "500 tensors, moved gradients"
CASES = {
    "perceptron": [64 * 64, 64, 64 * 64, 64, 10 * 64, 10],
    "small transformer": [256 * WIDTH, *BLOCK_SIZES, *BLOCK_SIZES, 256 * WIDTH],
    "500 tensors": SMALL_TENSORS,
    MOVED: SMALL_TENSORS,
    "64 Mi": [4 * MI] * 16,
}
OPTIMISERS: dict[str, Callable[[list[torch.Tensor]], Optimizer]] = {
    "adamw": partial(AdamW, fused=True),
    "ours": SGTheoPouLA,
    "8bit": partial(SGTheoPouLA, momentum_format="8bit"),
}


def contender(step: Callable[[], object], device: str, clock: Callable[[], float]) -> Contender:
    """Steps for about the given time. A GPU's queue is kept short, and emptied at the end."""

    def run(seconds: float) -> float:
        start, steps = clock(), 0
        while clock() - start < seconds:
            batch = 1 + steps // 2
            for _ in range(batch):
                step()
            steps += batch
            if device == "cuda":
                torch.cuda.synchronize()
        return (clock() - start) / steps

    return run


def with_moving_gradients(optimizer: Optimizer) -> Callable[[], None]:
    """A step that first swaps two sets of gradients. The swap is in its time."""
    weights = optimizer.param_groups[0]["params"]
    sets = cycle([[one.grad.clone() for one in weights] for _ in range(2)])

    def step() -> None:
        for one, gradient in zip(weights, next(sets), strict=True):
            one.grad = gradient
        optimizer.step()

    return step


def weights_of(sizes: Iterable[int], device: str) -> list[torch.Tensor]:
    weights = [torch.randn(size, device=device, requires_grad=True) for size in sizes]
    for one in weights:
        one.grad = torch.randn_like(one) * 0.01
    return weights


def state_bytes(optimizer: Optimizer) -> int:
    values = (value for state in optimizer.state.values() for value in state.values())
    return sum(value.nbytes for value in values if isinstance(value, torch.Tensor))


def measure(case: str, arguments: argparse.Namespace) -> dict[str, dict[str, float]]:
    sizes, device = CASES[case], arguments.device
    clock = time.thread_time if arguments.cpu_time else time.perf_counter
    optimizers = {name: make(weights_of(sizes, device)) for name, make in OPTIMISERS.items()}
    contenders = {
        name: contender(with_moving_gradients(one) if case == MOVED else one.step, device, clock)
        for name, one in optimizers.items()
    }
    times = race(contenders, arguments.rounds, arguments.seconds)
    memory = {name: state_bytes(one) / sum(sizes) for name, one in optimizers.items()}
    return {"seconds": times, "state_bytes_per_parameter": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--seconds", type=float, default=0.15, help="of each round")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--json", action="store_true", help="end with one object")
    arguments = parser.parse_args()
    if arguments.cpu_time and (arguments.threads, arguments.device) != (1, "cpu"):
        parser.error("--cpu-time needs --threads 1, on the CPU")
    torch.set_num_threads(arguments.threads)
    on_gpu = arguments.device == "cuda"
    machine = torch.cuda.get_device_name() if on_gpu else f"{arguments.threads} threads"

    title = f"PyTorch {torch.__version__} on {machine}: µs a step, and bytes of state a parameter"
    columns = "fused AdamW", "ours", "ratio", "8-bit", "ratio", "bytes: AdamW, ours, 8-bit"
    table(title, "work", "parameters", *columns)
    results = {}
    for name, sizes in CASES.items():
        result = results[name] = measure(name, arguments)
        theirs, *ours = result["seconds"].values()
        cells = [cell for mine in ours for cell in (f"{mine * 1e6:,.0f}", ratio(theirs, mine))]
        memory = ", ".join(f"{size:.3f}" for size in result["state_bytes_per_parameter"].values())
        row(name, f"{sum(sizes) // KI:,} Ki", f"{theirs * 1e6:,.0f}", *cells, memory)
    if arguments.json:
        print(json.dumps({"torch": torch.__version__, "machine": machine, "cases": results}))


if __name__ == "__main__":
    main()
