"""Each job of the command at one size and at ten times that.

It fails if the time or the peak memory grows more than twice as fast as the work.
"""

import argparse
import random
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from harness import row, table
from process import SAMPLED, Ended, sgtula

MOST_GROWTH = 20
ROUNDS = 3
SMALL_MODEL = "--depth=1", "--width=48", "--context=56", "--sample-tokens=0"


class Jobs:
    """Each job takes its size. Chains get a fixed thinning, so that their work is in proportion."""

    def __init__(self, text: Path, directory: Path) -> None:
        self.whole_text, self.directory = text, directory
        self.text, self.table = cache(self.write_text), cache(self.write_table)
        self.model = self.fresh()
        sgtula("train", self.text(10**6), *SMALL_MODEL, "--steps=10", "--out", self.model)

    def fresh(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.directory))

    def write_text(self, size: int) -> Path:
        path = self.directory / f"{size}.txt"
        with self.whole_text.open() as source, path.open("w") as target:
            target.writelines(source.read(1000) for _ in range(size // 1000))
        return path

    def write_table(self, rows: int) -> Path:
        path, normal = self.directory / f"{rows}.csv", random.Random(0).gauss
        with path.open("w") as file:
            for _ in range(rows):
                print(*(f"{normal(0, 1):.5f}" for _ in range(21)), sep=",", file=file)
        return path

    def sample(self, *arguments: object) -> Ended:
        return sgtula("sample", *arguments, "--thin=3", codes=SAMPLED)

    def train(self, size: int, *flags: str) -> Ended:
        flags = *SMALL_MODEL, "--validation-tokens=5600", *flags
        return sgtula("train", self.text(size), *flags, "--out", self.fresh())

    def all(self) -> list[tuple[str, int, Callable[[int], Ended]]]:
        well, out = ("double-well", "--dimension=11"), self.fresh
        summaries = "--keep=summaries"
        return [
            ("`sample lasso`: rows", 10_007, lambda n: self.sample("lasso", self.table(n))),
            ("`sample`: draws", 30_011, lambda n: self.sample(*well, f"--draws={n}", summaries)),
            ("The same, with `--out`", 30_011, lambda n: self.sample(*well, f"--draws={n}", "--out", out())),
            ("`sample`: dimension", 1009, lambda n: self.sample("double-well", f"--dimension={n}", summaries)),
            ("`sample --minimise`: dimension", 101, lambda n: sgtula("sample", "double-well", f"--dimension={n}", "--minimise")),
            ("`tokenizer`: bytes", 3_900_000, lambda n: sgtula("tokenizer", self.text(n), "--vocabulary=8191", "--out", out() / "t.json")),
            ("`train`: bytes", 3_900_000, lambda n: self.train(n, "--steps=10")),
            ("`train`: steps", 37, lambda n: self.train(10**6, f"--steps={n}")),
            ("`train`: batch", 56 * 41, lambda n: self.train(10**6, "--steps=10", f"--batch-tokens={n}")),
            ("`eval`: bytes", 130_000, lambda n: sgtula("eval", self.model, self.text(n))),
            ("`generate`: tokens", 10_007, lambda n: sgtula("generate", self.model, f"--tokens={n}")),
        ]  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="at least 39 MB of English")
    text, too_fast = parser.parse_args().text, []
    if text.stat().st_size < 39_000_000:
        parser.error("the text is too short")
    table("Ten times the size", "what grows", "from", "seconds", "then", "peak MB", "then")
    with tempfile.TemporaryDirectory() as directory:
        for name, size, job in Jobs(text, Path(directory)).all():
            rounds = [(job(size), job(10 * size)) for _ in range(ROUNDS)]
            small, large = (
                sorted(runs, key=lambda run: run.seconds)[ROUNDS // 2]
                for runs in zip(*rounds, strict=True)
            )
            peaks = (f"{run.peak / 1e6:.0f}" for run in (small, large))
            row(name, f"{size:,}", small.seconds, large.seconds, *peaks)
            if max(large.seconds / small.seconds, large.peak / small.peak) > MOST_GROWTH:
                too_fast.append(name)
    if too_fast:
        raise SystemExit(f"These grow faster than the work: {'; '.join(too_fast)}")


if __name__ == "__main__":
    main()
