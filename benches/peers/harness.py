"""Times several contenders in alternating rounds, so that machine noise falls on all alike."""

import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
KI = 1 << 10
MI = 1 << 20

# Biases, gains and small matrices.
SMALL_TENSORS = random.Random(0).choices([64, 128, 384, 768, 1024, 2304, 4096], k=500)

# Runs for about the given seconds, and returns the seconds per step.
Contender = Callable[[float], float]


@cache
def build(*target: str) -> str:
    """Builds a cargo target in release mode, and returns its executable."""
    if prebuilt := os.environ.get("SGTULA_PREBUILT"):
        return str(Path(prebuilt, target[-1]))
    command = ["cargo", "build", "--release", "--quiet", "--message-format=json", *target]
    output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    paths = (json.loads(line).get("executable") for line in output.splitlines())
    return str(next(path for path in paths if path))


def train(*arguments: str) -> Any:
    """The summary of `sgtula train`. Without `--out`, the run's files are dropped."""
    command = [build("--bin", "sgtula"), "train", "--json", *arguments]
    with tempfile.TemporaryDirectory() as directory:
        out = [] if "--out" in arguments else ["--out", directory]
        output = subprocess.run(command + out, check=True, capture_output=True).stdout
    return json.loads(output.splitlines()[-1])


def ours(workload: str, sizes: Sequence[int], *flags: str) -> Contender:
    """A workload of the driver, in a process that ends when the contender is dropped."""
    features = ["--features", "wgpu"] if "--wgpu" in flags else []
    command = [build(*features, "--example", "peer-driver"), workload, *map(str, sizes), *flags]
    driver = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def run(seconds: float) -> float:
        assert driver.stdin and driver.stdout
        print(seconds, file=driver.stdin, flush=True)
        return float(driver.stdout.readline())

    return run


def peer(call: Callable[[], object], steps_per_call: int = 1) -> Contender:
    """A Python callable, which has finished its work when it returns."""

    def run(seconds: float) -> float:
        start, calls = time.perf_counter(), 0
        while time.perf_counter() - start < seconds:
            batch = 1 + calls // 8
            for _ in range(batch):
                call()
            calls += batch
        return (time.perf_counter() - start) / (calls * steps_per_call)

    return run


def race(
    contenders: Mapping[str, Contender], rounds: int = 11, seconds: float = 0.15
) -> dict[str, float]:
    """Each contender's median seconds per step, after two rounds that warm up and compile."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(2 + rounds):
        for name, contender in contenders.items():
            # Lets the last contender's threads stop spinning.
            time.sleep(0.05)
            times[name].append(contender(seconds))
    return {name: statistics.median(samples[2:]) for name, samples in times.items()}


def table(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)


def ratio(slower: float, faster: float) -> str:
    return f"{slower / faster:.2f}x"
