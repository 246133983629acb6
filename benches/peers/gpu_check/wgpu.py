"""The WGPU backend on a hardware adapter: the suite, a sampling run, and its speed."""

import sys
from collections.abc import Iterator
from functools import partial

from harness import ROOT

from .checker import Check, Checker, Row, Skipped, attempt, last_json

END = 240
SHARE_TARGETS = {"theopoula": 0.85, "folded": 0.85, "adamw": 0.85}
JAX_TARGET = 2.0


def adapter(checker: Checker, name: str) -> list[Row]:
    first = checker.first_device("wgpu")
    if first["problem"]:
        raise Skipped(first["problem"])
    if first["software"] and not checker.rehearsal:
        raise Skipped(f"there is no hardware adapter, only {first['name']}")
    return [Row(name, first["name"], "pass")]


def sampled(checker: Checker, name: str) -> list[Row]:
    """The command fails unless the run passes its own checks."""
    command = [checker.binaries / "sgtula", "sample", "double-well", "--json"]
    command += ["--backend", "wgpu", "--device", "0"]
    command += ["--chains", "16", "--dimension", "1"] if checker.rehearsal else []
    result = last_json(checker.run(command, END))
    return [Row(name, f"bias {result['bias']:.1%}, {result['seconds']:.1f} s", "pass")]


def chains(checker: Checker, name: str) -> list[Row]:
    checker.require_peer("jax", "JAX")
    command: list[object] = [sys.executable, ROOT / "benches/peers/chains.py"]
    command += ["--chains", 64, "--steps", 10, "--seconds", 0.01] if checker.rehearsal else []
    times = last_json(checker.run(command, END))
    mine, version, platform = (times.pop(key) for key in ["ours", "jax", "platform"])
    if platform == "cpu" and not checker.rehearsal:
        raise Skipped(f"JAX {version} sees no GPU")
    return [checker.ratio(name, mine, f"JAX {version}", times, JAX_TARGET)]


def check(checker: Checker) -> Iterator[Row]:
    [first] = attempt("wgpu adapter", partial(adapter, checker))
    yield first
    # The tests have run the whole suite on a software adapter, so a rehearsal takes one check.
    chosen = "::own::rounding_has" if checker.rehearsal else "wgpu::"
    checks: dict[str, Check] = {
        "wgpu conformance": checker.tests(chosen, "--skip=reaches_past", end=END),
        "wgpu sample": partial(sampled, checker),
        "wgpu bench": checker.bench("wgpu", SHARE_TARGETS, END),
        "wgpu chains: against jitted JAX": partial(chains, checker),
    }
    for name, one in checks.items():
        if first.verdict == "pass":
            yield from attempt(name, one)
        else:
            yield Row(name, "it needs an adapter", "skipped")
