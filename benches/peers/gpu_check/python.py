"""The Python package on CUDA tensors, from its wheel: its tests, and its step beside fused AdamW."""

import os
import re
import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from zipfile import ZipFile

from harness import ROOT

from .checker import Checker, Failed, Row, Skipped, attempt, last_json

TESTS_END, END = 120, 180


def run_with_wheel(checker: Checker, arguments: list[object], end: float) -> str:
    if not (wheel := next(checker.binaries.glob("sgtula-*.whl"), None)):
        raise Skipped("there is no wheel; `gpu-check build python` makes one")
    if not find_spec("torch"):
        raise Skipped("PyTorch is not installed")
    with ZipFile(wheel) as archive:
        archive.extractall(site := checker.new_folder())
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, *arguments]
    return checker.run(command, end, PYTHONPATH=path, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")


def tests(checker: Checker, name: str) -> list[Row]:
    chosen = "emulated" if checker.rehearsal else "cuda"
    arguments = [
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "-k",
        chosen,
        ROOT / "python/tests",
    ]
    output = run_with_wheel(checker, arguments, TESTS_END)
    if not (counts := re.search(r"\d+ passed(, \d+ skipped)?", output)):
        raise Failed("no test ran")
    return [Row(name, counts[0], "pass")]


def steps(checker: Checker, name: str) -> list[Row]:
    checker.require_peer("torch", "PyTorch")
    flags = (
        ["--rounds=1", "--seconds=0.001"]
        if checker.rehearsal
        else ["--device=cuda", "--rounds=5", "--seconds=0.05"]
    )
    script = ROOT / "benches/peers/python_step.py"
    report = last_json(run_with_wheel(checker, [script, "--json", *flags], END))
    rows, peer = [], f"PyTorch {report['torch']}"
    for case, result in report["cases"].items():
        times = result["seconds"]
        theirs = {"fused AdamW": times.pop("adamw")}
        rows += [
            checker.ratio(f"{name}, {case}: {way}", times[way], peer, theirs, None) for way in times
        ]
    return rows


def check(checker: Checker) -> Iterator[Row]:
    yield from attempt("python tests", partial(tests, checker))
    yield from attempt("optimizer.step()", partial(steps, checker))
