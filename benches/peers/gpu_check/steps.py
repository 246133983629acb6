"""The optimisers' and samplers' steps on CUDA: the suite, the sanitizers, and their speed."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from harness import ROOT

from .checker import Checker, Failed, Row, Skipped, attempt, attempt_together, last_json

# Nothing else runs while steps are timed.
TESTS_END, SANITIZERS_END, BENCH_END, RACES_END = 150, 240, 300, 465

SHARE_TARGETS = {"theopoula": 0.9, "folded": 0.9, "tula-c": 0.8, "tula-u": 0.8}
# Ours, the rival, whether on the list of small tensors, and the least ratio. The slowest to
# compile is last.
RACES = [
    ("theopoula", "fused", False, 1.35),
    ("folded", "fused", False, 2.0),
    ("theopoula", "fused", True, 2.0),
    ("theopoula-bf16", "fused", False, None),
    ("theopoula", "compiled", False, None),
    ("theopoula", "compiled", True, 2.0),
]
RIVALS = {"fused": "fused AdamW", "compiled": "compiled Algorithm 1"}
# The first has every step and format at each alignment. The second has the reductions.
SANITIZED = {
    "memcheck": "like_the_cpu::shared_offsets",
    "initcheck": "like_the_cpu::shared_offsets",
    "racecheck": "::interface::",
    "synccheck": "::interface::",
}
NOT_TRAINING = "--skip=::gpt::", "--skip=::nccl::"


def large_test(checker: Checker, name: str) -> list[Row]:
    if checker.rehearsal and "SGTULA_LARGE_TESTS" not in os.environ:
        raise Skipped("set SGTULA_LARGE_TESTS to emulate it, in minutes and 17 GB")
    backend = "cuda-emulated" if checker.rehearsal else "cuda"
    return checker.tests(f"{backend}::reaches_past_two_to_the_31", end=TESTS_END)(name)


def race_command(checker: Checker, workload: str, rival: str, listed: bool) -> list[object]:
    checker.require_peer("torch", "PyTorch")
    script, device = ROOT / "benches/peers/gpu.py", "cpu" if checker.rehearsal else "cuda"
    size = "list" if listed else checker.size
    return [sys.executable, script, workload, rival, size, "--torch-device", device]


def race(
    checker: Checker, workload: str, rival: str, listed: bool, target: float | None, name: str
) -> list[Row]:
    times = last_json(checker.run(race_command(checker, workload, rival, listed), RACES_END))
    mine, version = times.pop("ours"), times.pop("torch")
    return [checker.ratio(name, mine, f"PyTorch {version}", times, target)]


def check(checker: Checker) -> Iterator[Row]:
    [device] = attempt("device", checker.cuda_device)
    yield device
    if device.verdict != "pass":
        return
    tests = partial(checker.tests, *NOT_TRAINING, end=TESTS_END)
    # First and alone, so that the driver compiles the kernels once.
    yield from attempt("interface", tests("--test-threads=1", "::interface::"))

    # A failure to compile shows again in the race.
    compilers = []
    for workload, rival, listed, _ in RACES:
        if rival == "compiled":
            with suppress(Failed, Skipped):
                command = [*race_command(checker, workload, rival, listed), "--compile-only"]
                compilers.append(checker.spawn(command, SANITIZERS_END))
    # The suite waits for the GPU a million times, so it must not share it with the sanitizers.
    yield from attempt_together(
        {
            "conformance": tests("cuda", "--skip=::interface::", "--skip=reaches_past"),
            "past 2^31 elements": partial(large_test, checker),
        }
    )
    sanitized = partial(checker.sanitized, end=SANITIZERS_END)
    yield from attempt_together(
        {f"sanitizer {tool}": sanitized(tool, it, *NOT_TRAINING) for tool, it in SANITIZED.items()}
    )
    for compiler in compilers:
        with suppress(Failed):
            compiler.finish(SANITIZERS_END)

    yield from attempt("sgtula bench", checker.bench("cuda", SHARE_TARGETS, BENCH_END))
    for workload, rival, listed, target in RACES:
        size = "500 tensors" if listed else f"{checker.size:,}"
        timed = partial(race, checker, workload, rival, listed, target)
        yield from attempt(f"{workload}, {size}: against {RIVALS[rival]}", timed)
