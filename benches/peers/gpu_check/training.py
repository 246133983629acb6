"""Training on CUDA: the model's tests, real text, NCCL, and then its speed."""

import os
import socket
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from .checker import Checker, Failed, Row, attempt, attempt_together, last_json, training_setup
from .training_speed import Contest

TESTS_END, RUNS_END = 90, 130
# On the CPU, other rounding or another seed moves the result by under 1%.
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


def train(checker: Checker, *flags: str, **variables: str) -> str:
    command = [checker.binaries / "sgtula", "train", *real_text(), *flags, "--json"]
    command += ["--out", checker.new_folder(), "--validate-every=0", "--sample-tokens=8"]
    if checker.rehearsal:
        command += ["--steps=3", "--depth=1", "--context=16", "--batch-tokens=32"]
        command += ["--validation-tokens=32"]
    else:
        command += ["--steps=300", "--validation-tokens=65536"]
    return checker.run(command, RUNS_END, **variables)


def train_as_one_rank(checker: Checker) -> str:
    """With torchrun's variables, and plain attention, which gives the same bits every time."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address, port = map(str, server.getsockname())
    variables = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "NCCL_DEBUG": "WARN"}
    variables |= {"MASTER_ADDR": address, "MASTER_PORT": port, "SGTULA_PORT": port}
    output = train(checker, *PLAIN, **variables)
    if not checker.rehearsal and "NCCL version" not in output:
        raise Failed("it trained, but NCCL did not announce itself")
    return output


def near(found: Future[str], expected: Future[str], tolerance: float, name: str) -> list[Row]:
    bits, reference = (last_json(run.result())["val_bpb"] for run in (found, expected))
    result = f"{bits:.6f} bits per byte, against {reference:.6f}; {training_setup(found.result())}"
    verdict = "pass" if abs(bits - reference) <= tolerance * reference else "FAIL"
    return [Row(name, result, verdict, f"within {tolerance:.0%}" if tolerance else "equal")]


def check(checker: Checker) -> Iterator[Row]:
    [device] = attempt("training device", checker.cuda_device)
    yield device
    if device.verdict != "pass":
        return
    contest = Contest(checker)
    text = "Tiny Shakespeare" if real_text() else "the built-in text"
    with ThreadPoolExecutor(len(WAYS) + 2) as pool:
        cpu = pool.submit(train, checker, "--backend=cpu", "--threads=2")
        # Alone on the GPU, so that the driver compiles the kernels once.
        model = "::gpt::vectors" if checker.rehearsal else "::gpt::"
        yield from attempt("model tests", checker.tests(model, end=TESTS_END))

        runs = {flags: pool.submit(train, checker, *flags) for flags in WAYS.values()}
        ranked = pool.submit(train_as_one_rank, checker)
        checks = {
            "NCCL tests": checker.tests("::nccl::", end=RUNS_END),
            "model vectors, memcheck": checker.sanitized(
                "memcheck", "::gpt::vectors", end=RUNS_END
            ),
        }
        # A rehearsal leaves these to the tests, which run them on the stand-in anyway.
        if not checker.rehearsal:
            chosen = "--include-ignored", "--skip=stand_in"
            checks["command tests"] = checker.tests(*chosen, end=RUNS_END, binary="command-tests")
        for way, flags in WAYS.items():
            checks[f"{text}, {way}: against the CPU"] = partial(
                near, runs[flags], cpu, BITS_TOLERANCE
            )
        checks["one NCCL rank: against none"] = partial(near, ranked, runs[PLAIN], 0)
        yield from attempt_together(checks)
    yield from contest.rows()
