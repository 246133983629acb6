"""Checks and times the GPU backends from prebuilt binaries. benches/gpu-check runs this."""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from harness import KI, MI, ROOT

# Seconds from the start by which each phase must end. Nothing else runs while steps are timed.
TESTS_END, SANITIZERS_END, BENCH_END, RACES_END = 150, 240, 300, 465
# WGPU comes last, and has the time that CUDA leaves.
WGPU_END = 475

# Each step's least share of the copy bandwidth.
SHARE_TARGETS = {"theopoula": 0.9, "folded": 0.9, "tula-c": 0.8, "tula-u": 0.8}
WGPU_SHARE_TARGETS = {"theopoula": 0.85, "folded": 0.85, "adamw": 0.85}
JAX_TARGET = 2.0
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


@dataclass
class Row:
    check: str
    result: str
    # pass, FAIL, skipped; or for a speed, met, MISSED or nothing if it has no target.
    verdict: str
    target: str = ""


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


class Checker:
    def __init__(self, binaries: Path, out: Path, rehearsal: bool) -> None:
        self.binaries, self.out, self.rehearsal = binaries, out, rehearsal
        self.size = 64 * KI if rehearsal else 256 * MI
        self.start = time.monotonic()
        self.log = (out / "log.txt").open("w")

    def run(self, command: Sequence[object], end: float) -> str:
        """Returns what it printed, if it succeeds within `end` seconds of the start."""
        words, began = list(map(str, command)), time.monotonic()
        # A rehearsal must not fail because its machine is slow.
        if (left := self.start + end * (10 if self.rehearsal else 1) - began) < 1:
            raise Failed("no time was left for it")
        environment = os.environ | {
            "SGTULA_PREBUILT": str(self.binaries),
            "SGTULA_LARGE_TESTS": "1",
            "NO_COLOR": "1",
        }
        process = subprocess.Popen(
            words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace",
            env=environment, start_new_session=True,
        )  # fmt: skip
        try:
            output = process.communicate(timeout=left)[0]
            cause = summary(output) if process.returncode else None
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output, cause = process.communicate()[0], f"stopped after {left:.0f} s"
        heading = f"$ {' '.join(words)}  ({time.monotonic() - began:.0f} s)"
        print(f"{heading}\n{output}", file=self.log, flush=True)
        print(heading, file=sys.stderr)
        if cause is not None:
            raise Failed(cause)
        return output

    def first_device(self, backend: str) -> Any:
        output = self.run([self.binaries / "sgtula", "devices", "--json"], WGPU_END)
        device = next(one for one in last_json(output)["devices"] if one["backend"] == backend)
        if "this build has no" in (device["problem"] or ""):
            raise Skipped(f"the binaries were built without {backend}")
        return device

    def device(self, name: str) -> list[Row]:
        device = self.first_device("cuda")
        if device["problem"]:
            raise Failed(device["problem"])
        return [Row(name, device["name"], "pass")]

    def adapter(self, name: str) -> list[Row]:
        adapter = self.first_device("wgpu")
        if adapter["problem"]:
            raise Skipped(adapter["problem"])
        if adapter["software"] and not self.rehearsal:
            raise Skipped(f"there is no hardware adapter, only {adapter['name']}")
        return [Row(name, adapter["name"], "pass")]

    def tests(
        self, name: str, *arguments: str, wrapper: Sequence[object] = (), end: float = TESTS_END
    ) -> list[Row]:
        output = self.run([*wrapper, self.binaries / "conformance", *arguments], end)
        counts = re.search(r"(\d+) passed; 0 failed; (\d+) ignored", output)
        if not counts or counts[1] == "0":
            raise Failed("no test ran")
        return [Row(name, f"{counts[1]} passed, {counts[2]} skipped", "pass")]

    def large_test(self, name: str) -> list[Row]:
        if self.rehearsal and "SGTULA_LARGE_TESTS" not in os.environ:
            raise Skipped("set SGTULA_LARGE_TESTS to emulate it, in minutes and 17 GB")
        backend = "cuda-emulated" if self.rehearsal else "cuda"
        return self.tests(name, f"{backend}::reaches_past_two_to_the_31")

    def sanitized(self, tool: str, name: str) -> list[Row]:
        path = f"{os.environ['PATH']}:/usr/local/cuda/bin"
        if not (sanitizer := shutil.which("compute-sanitizer", path=path)):
            raise Skipped("compute-sanitizer is not installed")
        # Some tests make driver calls fail on purpose.
        wrapper = [sanitizer, "--tool", tool, "--error-exitcode", 99, "--report-api-errors", "no"]
        try:
            arguments = "--test-threads=1", SANITIZED[tool]
            return self.tests(name, *arguments, wrapper=wrapper, end=SANITIZERS_END)
        except Failed as failure:
            # It cannot attach to the stand-in. On a GPU, the same message would mean a crash.
            excuse = "before first instrumented" if self.rehearsal else "Device not supported"
            if excuse in str(failure):
                raise Skipped(str(failure)) from failure
            raise

    def bench(self, backend: str, _: str) -> list[Row]:
        stem, label, targets, end = {
            "cuda": ("bench", "", SHARE_TARGETS, BENCH_END),
            "wgpu": ("bench-wgpu", "wgpu ", WGPU_SHARE_TARGETS, WGPU_END),
        }[backend]
        command = [self.binaries / "sgtula", "bench", "--backend", backend, "--device", "0"]
        command += ["--json", "--plot", self.out / f"{stem}.svg"]
        command += ["--size", f"1000,{self.size}", "--seconds", "0.01"] if self.rehearsal else []
        report = last_json(self.run(command, end))
        (self.out / f"{stem}.json").write_text(json.dumps(report))
        largest = max(row["parameters"] for row in report["rows"])
        return [
            self.speed(
                f"{label}{row['step']} {row['format']}, {largest:,}: share of copy",
                f"{row['share_of_copy']:.0%} ({row['gb_per_second']:.0f} GB/s)",
                row["share_of_copy"],
                targets.get(row["step"]),
                ".0%",
            )
            for row in report["rows"]
            if row["parameters"] == largest
        ]

    def race_command(self, workload: str, rival: str, listed: bool) -> list[object]:
        script, device = ROOT / "benches/peers/gpu.py", "cpu" if self.rehearsal else "cuda"
        size = "list" if listed else self.size
        return [sys.executable, script, workload, rival, size, "--torch-device", device]

    def compile_early(self, workload: str, rival: str, listed: bool) -> None:
        """A failure here shows again in the race."""
        with suppress(Failed):
            self.run(
                [*self.race_command(workload, rival, listed), "--compile-only"], SANITIZERS_END
            )

    def race(self, command: list[object], target: float | None, name: str) -> list[Row]:
        if not find_spec("torch"):
            raise Skipped("PyTorch is not installed")
        times = last_json(self.run(command, RACES_END))
        mine, version = times.pop("ours"), times.pop("torch")
        return [self.ratio(name, mine, f"PyTorch {version}", times, target)]

    def sampled(self, name: str) -> list[Row]:
        """The command fails unless the run passes its own checks."""
        command = [self.binaries / "sgtula", "sample", "double-well", "--json"]
        command += ["--backend", "wgpu", "--device", "0"]
        command += ["--chains", "16", "--dimension", "1"] if self.rehearsal else []
        result = last_json(self.run(command, WGPU_END))
        return [Row(name, f"bias {result['bias']:.1%}, {result['seconds']:.1f} s", "pass")]

    def chains(self, name: str) -> list[Row]:
        if not find_spec("jax"):
            raise Skipped("JAX is not installed")
        command: list[object] = [sys.executable, ROOT / "benches/peers/chains.py"]
        command += ["--chains", 64, "--steps", 10, "--seconds", 0.01] if self.rehearsal else []
        times = last_json(self.run(command, WGPU_END))
        mine, version, platform = (times.pop(key) for key in ["ours", "jax", "platform"])
        if platform == "cpu" and not self.rehearsal:
            raise Skipped(f"JAX {version} sees no GPU")
        return [self.ratio(name, mine, f"JAX {version}", times, JAX_TARGET)]

    def ratio(
        self, name: str, mine: float, peer: str, times: dict[str, float], target: float | None
    ) -> Row:
        ratio = min(times.values()) / mine
        theirs = ", ".join(f"{way} {seconds * 1e6:.1f}" for way, seconds in times.items())
        result = f"{ratio:.2f}x (µs: ours {mine * 1e6:.1f}; {peer} {theirs})"
        return self.speed(name, result, ratio, target, ".2f")

    def speed(self, name: str, result: str, value: float, target: float | None, style: str) -> Row:
        if self.rehearsal:
            return Row(name, f"not a GPU's figure: {result}", "")
        if target is None:
            return Row(name, result, "")
        return Row(name, result, "met" if value >= target else "MISSED", format(target, style))


def summary(output: str) -> str:
    """The line that best says why a command failed."""
    lines = [line.strip("= ") for line in output.splitlines() if line.strip("= ")]
    for mark in ["Device not supported", "before first instrumented", "FAILED\\.", "SUMMARY"]:
        if found := [line for line in lines if re.search(mark, line)]:
            return found[-1]
    return lines[-1] if lines else "it printed nothing"


def last_json(output: str) -> Any:
    return json.loads([line for line in output.splitlines() if line.startswith("{")][-1])


def attempt(name: str, check: Callable[[str], list[Row]]) -> list[Row]:
    try:
        return check(name)
    except Skipped as reason:
        return [Row(name, str(reason), "skipped")]
    # A fault in this script must not cost the other checks their turn either.
    except Exception as error:  # noqa: BLE001
        return [Row(name, str(error) if isinstance(error, Failed) else repr(error), "FAIL")]


def check_cuda(checker: Checker) -> list[Row]:
    rows = attempt("device", checker.device)
    if rows[0].verdict != "pass":
        return rows

    def tests(*arguments: str) -> Callable[[str], list[Row]]:
        return lambda name: checker.tests(name, *arguments)

    # First and alone, so that the driver compiles the kernels once.
    rows += attempt("interface", tests("--test-threads=1", "::interface::"))
    suite = {
        "conformance": tests("cuda", "--skip=::interface::", "--skip=reaches_past"),
        "past 2^31 elements": checker.large_test,
    }
    sanitizers = {f"sanitizer {tool}": partial(checker.sanitized, tool) for tool in SANITIZED}
    with ThreadPoolExecutor(len(sanitizers) + len(RACES)) as pool:
        for workload, rival, listed, _ in RACES:
            if rival == "compiled":
                pool.submit(checker.compile_early, workload, rival, listed)
        # The suite waits for the GPU a million times, so it must not share it with the sanitizers.
        for checks in (suite, sanitizers):
            rows += [row for some in pool.map(attempt, checks, checks.values()) for row in some]

    rows += attempt("sgtula bench", partial(checker.bench, "cuda"))
    for workload, rival, listed, target in RACES:
        size = "500 tensors" if listed else f"{checker.size:,}"
        race = partial(checker.race, checker.race_command(workload, rival, listed), target)
        rows += attempt(f"{workload}, {size}: against {RIVALS[rival]}", race)
    return rows


def check_wgpu(checker: Checker) -> list[Row]:
    rows = attempt("wgpu adapter", checker.adapter)
    # The tests have run the whole suite on a software adapter, so a rehearsal takes one check.
    chosen = "::own::rounding_has" if checker.rehearsal else "wgpu::"
    checks: dict[str, Callable[[str], list[Row]]] = {
        "wgpu conformance": lambda name: checker.tests(
            name, chosen, "--skip=reaches_past", end=WGPU_END
        ),
        "wgpu sample": checker.sampled,
        "wgpu bench": partial(checker.bench, "wgpu"),
        "wgpu chains: against jitted JAX": checker.chains,
    }
    if rows[0].verdict != "pass":
        return rows + [Row(name, "it needs an adapter", "skipped") for name in checks]
    return rows + [row for name, check in checks.items() for row in attempt(name, check)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--rehearsal", action="store_true")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    checker = Checker(arguments.binaries.resolve(), arguments.out, arguments.rehearsal)
    rows = check_cuda(checker) + check_wgpu(checker)
    commit = (arguments.binaries / "commit").read_text().strip()
    lines = [f"Built from {commit}; took {time.monotonic() - checker.start:.0f} s.", ""]
    lines += ["| check | result | verdict | target |", "|---|---|---|---|"]
    lines += [f"| {' | '.join(astuple(row))} |" for row in rows]
    (arguments.out / "table.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    print("", *lines, sep="\n")
    sys.exit(any(row.verdict in ("FAIL", "MISSED") for row in rows))


if __name__ == "__main__":
    main()
