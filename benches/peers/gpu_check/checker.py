"""What the parts share: commands with deadlines, and the rows of the table."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from harness import KI, MI

DEVICES_END = 60


@dataclass
class Row:
    check: str
    result: str
    # pass, FAIL, skipped; or for a speed, met, MISSED or nothing if it has no target.
    verdict: str
    target: str = ""


# Takes the name of its row.
Check = Callable[[str], list[Row]]


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


class Child:
    """A command in the background. What it prints goes to the log when it is stopped."""

    def __init__(self, checker: "Checker", words: list[str], variables: Mapping[str, str]) -> None:
        self.checker, self.words, self.began = checker, words, time.monotonic()
        self.path, self.is_stopped = checker.new_folder() / "output", False
        with self.path.open("a") as output:
            self.process = subprocess.Popen(
                words, bufsize=0, stdin=subprocess.PIPE, stdout=output, stderr=output,
                env=checker.environment | dict(variables), start_new_session=True,
            )  # fmt: skip

    def output(self) -> str:
        return self.path.read_text(errors="replace")

    def tell(self, line: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(f"{line}\n".encode())

    def wait_until(self, is_done: Callable[[], object], end: float) -> None:
        """Fails if the command exits first, or `end` passes."""
        while True:
            has_exited = self.process.poll() is not None
            if is_done():
                return
            if has_exited or self.checker.seconds_left(end) < 0:
                self.stop()
                late = f"stopped after {time.monotonic() - self.began:.0f} s"
                raise Failed(summary(self.output()) if has_exited else late)
            time.sleep(0.02)

    def finish(self, end: float) -> str:
        """Returns what it printed, if it succeeds in time."""
        self.wait_until(lambda: self.process.returncode == 0, end)
        self.stop()
        return self.output()

    def signal(self, number: int) -> None:
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)

    def stop(self) -> None:
        if self.is_stopped:
            return
        self.is_stopped = True
        self.signal(signal.SIGKILL)
        self.process.communicate()
        since, until = (at - self.checker.start for at in (self.began, time.monotonic()))
        heading = f"$ {' '.join(self.words)}  ({since:.0f} to {until:.0f} s)"
        self.checker.log(f"{heading}\n{self.output()}")
        print(heading, file=sys.stderr)


class Checker:
    """Serves one part. An `end` is in seconds from that part's start."""

    def __init__(self, binaries: Path, out: Path, rehearsal: bool, with_peers: bool) -> None:
        self.binaries, self.out, self.rehearsal = binaries, out, rehearsal
        self.with_peers, self.size = with_peers, 64 * KI if rehearsal else 256 * MI
        self.start, self.scratch = time.monotonic(), TemporaryDirectory()
        self.children: list[Child] = []
        libraries = [os.environ.get("LD_LIBRARY_PATH"), *pip_nvidia_libraries()]
        self.environment = os.environ | {
            "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
            "SGTULA_PREBUILT": str(binaries),
            "SGTULA_LARGE_TESTS": "1",
            "NCCL_SOCKET_IFNAME": "lo",
            "NO_COLOR": "1",
        }

    def close(self) -> None:
        for child in self.children:
            child.stop()
        self.scratch.cleanup()

    def log(self, text: str) -> None:
        with (self.out / "log.txt").open("a", encoding="utf-8") as log:
            log.write(text + "\n")

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self.scratch.name))

    def seconds_left(self, end: float) -> float:
        # A rehearsal must not fail because its machine is slow.
        return self.start + end * (10 if self.rehearsal else 1) - time.monotonic()

    def spawn(self, command: Sequence[object], end: float, **variables: str) -> Child:
        if self.seconds_left(end) < 1:
            raise Failed("no time was left for it")
        child = Child(self, list(map(str, command)), variables)
        self.children.append(child)
        return child

    def run(self, command: Sequence[object], end: float, **variables: str) -> str:
        return self.spawn(command, end, **variables).finish(end)

    def require_peer(self, module: str, name: str) -> None:
        if not self.with_peers:
            raise Skipped("--no-peers was given")
        if not find_spec(module):
            raise Skipped(f"{name} is not installed")

    def first_device(self, backend: str) -> Any:
        output = self.run([self.binaries / "sgtula", "devices", "--json"], DEVICES_END)
        device = next(one for one in last_json(output)["devices"] if one["backend"] == backend)
        if "this build has no" in (device["problem"] or ""):
            raise Skipped(f"the binaries were built without {backend}")
        return device

    def cuda_device(self, name: str) -> list[Row]:
        device = self.first_device("cuda")
        if device["problem"]:
            raise Failed(device["problem"])
        return [Row(name, device["name"], "pass")]

    def tests(
        self,
        *arguments: str,
        end: float,
        wrapper: Sequence[object] = (),
        binary: str = "conformance",
    ) -> Check:
        def check(name: str) -> list[Row]:
            output = self.run([*wrapper, self.binaries / binary, *arguments], end)
            counts = re.search(r"(\d+) passed; 0 failed; (\d+) ignored", output)
            if not counts or counts[1] == "0":
                raise Failed("no test ran")
            return [Row(name, f"{counts[1]} passed, {counts[2]} skipped", "pass")]

        return check

    def sanitized(self, tool: str, *arguments: str, end: float) -> Check:
        def check(name: str) -> list[Row]:
            path = f"{os.environ['PATH']}:/usr/local/cuda/bin"
            if not (sanitizer := shutil.which("compute-sanitizer", path=path)):
                raise Skipped("compute-sanitizer is not installed")
            wrapper = [sanitizer, "--tool", tool, "--error-exitcode", 99]
            # Some tests make driver calls fail on purpose.
            wrapper += ["--report-api-errors", "no"]
            try:
                return self.tests("--test-threads=1", *arguments, wrapper=wrapper, end=end)(name)
            except Failed as failure:
                # It cannot attach to the stand-in. On a GPU, the same message would mean a crash.
                excuse = "before first instrumented" if self.rehearsal else "Device not supported"
                if excuse in str(failure):
                    raise Skipped(str(failure)) from failure
                raise

        return check

    def bench(self, backend: str, targets: Mapping[str, float], end: float) -> Check:
        """`targets` has each step's least share of the copy bandwidth."""
        stem, label = ("bench", "") if backend == "cuda" else (f"bench-{backend}", f"{backend} ")
        command = [self.binaries / "sgtula", "bench", "--backend", backend, "--device", "0"]
        command += ["--json", "--plot", self.out / f"{stem}.svg"]
        command += ["--size", f"1000,{self.size}", "--seconds", "0.01"] if self.rehearsal else []

        def check(_: str) -> list[Row]:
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

        return check

    def ratio(
        self, name: str, mine: float, peer: str, times: dict[str, float], target: float | None
    ) -> Row:
        ratio = min(times.values()) / mine
        theirs = ", ".join(f"{way} {seconds * 1e6:.1f}" for way, seconds in times.items())
        result = f"{ratio:.2f}x (µs: ours {mine * 1e6:.1f}; {peer} {theirs})"
        return self.speed(name, result, ratio, target, ".2f")

    def speed(self, name: str, result: str, value: float, least: float | None, style: str) -> Row:
        if least is None:
            return self.figure(name, result)
        return self.figure(name, result, format(least, style), value >= least)

    def figure(self, name: str, result: str, target: str = "", is_met: bool = False) -> Row:
        if self.rehearsal:
            return Row(name, f"not a GPU's figure: {result}", "")
        return Row(name, result, target and ("met" if is_met else "MISSED"), target)


def pip_nvidia_libraries() -> list[str]:
    """The folders of the cuBLAS, cuDNN, NVRTC and NCCL that come with PyTorch."""
    package = find_spec("nvidia")
    roots = (package and package.submodule_search_locations) or []
    return sorted(str(folder) for root in roots for folder in Path(root).glob("*/lib"))


def summary(output: str) -> str:
    """The line that best says why a command failed."""
    lines = [line.strip("= ") for line in output.splitlines() if line.strip("= ")]
    marks = ["Device not supported", "before first instrumented", "FAILED\\.", "SUMMARY", "^error"]
    for mark in marks:
        if found := [line for line in lines if re.search(mark, line)]:
            return found[-1]
    return lines[-1][:400] if lines else "it printed nothing"


def training_setup(output: str) -> str:
    """What `sgtula train` ran on, which shows whether it fell back to plain attention."""
    return "; ".join(re.findall(r"^backend: (.*)", output, re.MULTILINE))


def json_lines(output: str) -> list[str]:
    """Leaves out a last line that is still being written."""
    return re.findall(r'^\{".*\n', output, re.MULTILINE)


def last_json(output: str) -> Any:
    return json.loads(json_lines(output)[-1])


def attempt(name: str, check: Check) -> list[Row]:
    try:
        return check(name)
    except Skipped as reason:
        return [Row(name, str(reason), "skipped")]
    # A fault in this script must not cost the other checks their turn either.
    except Exception as error:  # noqa: BLE001
        return [Row(name, str(error) if isinstance(error, Failed) else repr(error), "FAIL")]


def attempt_together(checks: Mapping[str, Check]) -> list[Row]:
    with ThreadPoolExecutor(len(checks)) as pool:
        return [row for rows in pool.map(attempt, checks, checks.values()) for row in rows]
