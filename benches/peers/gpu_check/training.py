"""Training on CUDA: the model's tests, real text, NCCL, and then its speed."""

import os
import socket
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from .checker import Checker, Row, attempt, attempt_together, last_json
from .training_speed import Contest

TESTS_END, RUNS_END = 90, 130
# Rounding sends two runs apart about as far as another seed does.
BITS_TOLERANCE = 0.03
PLAIN = "--backend=cuda", "--attention=plain"
WAYS = {
    "bf16": ("--backend=cuda",),
    "bf16, plain attention": PLAIN,
    "f32": ("--backend=cuda", "--precision=f32"),
}


def real_text() -> list[Path]:
    """With none, the command takes its built-in text."""
    path = Path(os.environ.get("TINY_SHAKESPEARE", ""))
    return [path] if path.is_file() else []


def bits_per_byte(checker: Checker, *flags: str, **variables: str) -> float:
    command = [checker.binaries / "sgtula", "train", *real_text(), *flags, "--json"]
    command += ["--out", checker.new_folder(), "--validate-every=0", "--sample-tokens=8"]
    if checker.rehearsal:
        command += ["--steps=3", "--depth=1", "--context=16", "--batch-tokens=32"]
        command += ["--validation-tokens=32"]
    else:
        command += ["--steps=300", "--validation-tokens=65536"]
    return float(last_json(checker.run(command, RUNS_END, **variables))["val_bpb"])


def one_rank() -> dict[str, str]:
    """The variables that torchrun would set."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address, port = server.getsockname()
    ranks = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1"}
    return ranks | {"MASTER_ADDR": address, "MASTER_PORT": str(port)}


def near(found: Future[float], expected: Future[float], tolerance: float, name: str) -> list[Row]:
    bits, reference = found.result(), expected.result()
    verdict = "pass" if abs(bits - reference) <= tolerance * reference else "FAIL"
    target = f"within {tolerance:.0%}" if tolerance else "equal"
    return [Row(name, f"{bits:.6f} bits per byte, against {reference:.6f}", verdict, target)]


def check(checker: Checker) -> Iterator[Row]:
    [device] = attempt("training device", checker.cuda_device)
    yield device
    if device.verdict != "pass":
        return
    contest = Contest(checker)
    text = "Tiny Shakespeare" if real_text() else "the built-in text"
    with ThreadPoolExecutor(len(WAYS) + 2) as pool:
        train = partial(bits_per_byte, checker)
        cpu = pool.submit(train, "--backend=cpu", "--threads=2")
        # Alone on the GPU, so that the driver compiles the kernels once.
        chosen = "::gpt::vectors" if checker.rehearsal else "::gpt::"
        yield from attempt("model tests", checker.tests(chosen, end=TESTS_END))

        runs = {flags: pool.submit(train, *flags) for flags in WAYS.values()}
        # cuDNN's attention need not give the same bits twice.
        ranked = pool.submit(train, *PLAIN, **one_rank())
        checks = {
            "NCCL tests": checker.tests("::nccl::", end=RUNS_END),
            "model vectors, memcheck": checker.sanitized(
                "memcheck", "::gpt::vectors", end=RUNS_END
            ),
        }
        for way, flags in WAYS.items():
            checks[f"{text}, {way}: against the CPU"] = partial(
                near, runs[flags], cpu, BITS_TOLERANCE
            )
        checks["one NCCL rank: against none"] = partial(near, ranked, runs[PLAIN], 0)
        yield from attempt_together(checks)
    yield from contest.rows()
