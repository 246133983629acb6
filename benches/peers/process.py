"""Child processes, with their time and peak memory.

A child's peak starts from its parent's, so a script that reports one must stay small.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Container
from typing import Any, NamedTuple

from harness import build

RSS_UNIT = 1 if sys.platform == "darwin" else 1024
# A run that is too short for its checks has still done all its work.
SAMPLED = (0, 3)


class Ended(NamedTuple):
    output: str
    log: str
    seconds: float
    peak: int

    def summary(self) -> Any:
        """What `--json` printed."""
        return json.loads(self.output.splitlines()[-1])


class Process:
    """A child that answers each line with a number."""

    def __init__(self, *command: object) -> None:
        self.command, pipe = [str(part) for part in command], subprocess.PIPE
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115 (it lives as long as the child)
        self.started = time.perf_counter()
        self.child = subprocess.Popen(
            self.command, stdin=pipe, stdout=pipe, stderr=self.log, text=True, errors="replace"
        )

    def ask(self, request: object) -> float:
        assert self.child.stdin and self.child.stdout
        print(request, file=self.child.stdin, flush=True)
        return float(self.child.stdout.readline() or self.finish().output)

    def finish(self, codes: Container[int] = (0,)) -> Ended:
        """Waits for it to exit with one of `codes`. The output is what had not been read."""
        assert self.child.stdin and self.child.stdout
        self.child.stdin.close()
        output = self.child.stdout.read()
        _, status, usage = os.wait4(self.child.pid, 0)
        seconds = time.perf_counter() - self.started
        self.child.returncode = os.waitstatus_to_exitcode(status)
        self.log.seek(0)
        ended = Ended(output, self.log.read(), seconds, usage.ru_maxrss * RSS_UNIT)
        if self.child.returncode not in codes:
            raise SystemExit(f"{' '.join(self.command)} failed:\n{ended.log}")
        return ended


def sgtula(*arguments: object, codes: Container[int] = (0,)) -> Ended:
    return Process(build("--bin", "sgtula"), *arguments).finish(codes)
