"""Runs the chosen parts in turn, and ends with one table."""

import argparse
import os
import signal
import sys
import time
from contextlib import closing
from dataclasses import astuple
from pathlib import Path

from harness import ROOT

from . import python, steps, training, wgpu
from .checker import Checker

PARTS = {
    "steps": steps.check,
    "wgpu": wgpu.check,
    "training": training.check,
    "python": python.check,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument("binaries", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--rehearsal", action="store_true")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_intermixed_args()
    if unknown := [part for part in options.parts if part not in PARTS]:
        sys.exit(f"There is no part {unknown[0]!r}; they are {', '.join(PARTS)}.")
    binaries, out = options.binaries.resolve(), options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    (out / "log.txt").write_text("")
    os.chdir(ROOT)
    # Unwinding ends the children, which would otherwise keep the GPU.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    commit, start = (binaries / "commit").read_text().strip(), time.monotonic()
    lines, has_failed = ["| check | result | verdict | target |", "|---|---|---|---|"], False
    for part in options.parts or PARTS:
        with closing(Checker(binaries, out, options.rehearsal, not options.no_peers)) as checker:
            # Each row is saved as it comes, in case the whole is stopped.
            for row in PARTS[part](checker):
                has_failed |= row.verdict in ("FAIL", "MISSED")
                lines.append(f"| {' | '.join(cell.replace('|', '/') for cell in astuple(row))} |")
                heading = f"Built from {commit}; took {time.monotonic() - start:.0f} s."
                table = "\n".join([heading, "", *lines, ""])
                (out / "table.md").write_text(table, encoding="utf-8")
    print("\n" + table, end="")
    sys.exit(has_failed)


main()
