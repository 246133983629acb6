"""The best rate and beta1 of an optimiser, by width and batch size."""

import argparse
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from harness import row, table, train

RATES = [0.001, 0.0014, 0.002, 0.0028, 0.004, 0.0056, 0.007, 0.01, 0.014, 0.02, 0.028, 0.04, 0.056]
BETAS = [0.0, 0.3, 0.6, 0.82, 0.9, 0.95]
CELLS = ["64x512", "64x2048", "64x8192", "128x512", "128x2048", "256x512"]


class Runs:
    """Validation losses, kept in a file so that a sweep can be stopped and widened."""

    def __init__(self, path: Path) -> None:
        self.path = path
        lines = path.read_text().splitlines() if path.exists() else []
        self.known: dict[str, float] = dict(json.loads(line) for line in lines)

    def loss(self, text: Path, **settings: object) -> float:
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        key = " ".join([text.name, *flags])
        if key not in self.known:
            self.known[key] = train(str(text), "--threads=1", *flags)["val_bpb"]
            with self.path.open("a") as file:
                print(json.dumps([key, self.known[key]]), file=file)
        return self.known[key]


def descend(values: Sequence[float], start: float, loss: Callable[[float], float]) -> float:
    """Walks along `values` until neither neighbour is better."""
    at = values.index(start)
    best = min(values[max(at - 1, 0) : at + 2], key=loss)
    return start if best == start else descend(values, best, loss)


def search(runs: Runs, text: Path, optimiser: str, cell: str) -> None:
    width, batch = cell.split("x")

    def loss(rate: float, beta1: float) -> float:
        shape = {"width": width, "batch_tokens": batch}
        return runs.loss(text, optimizer=optimiser, **shape, rate=rate, beta1=beta1, seed=1)

    rate, beta1 = (0.004, 0.82) if optimiser == "adamw" else (0.014, 0.6)
    while True:
        rate = descend(RATES, rate, partial(loss, beta1=beta1))
        best = descend(BETAS, beta1, partial(loss, rate))
        if best == beta1:
            break
        beta1 = best
    row(text.name, width, batch, rate, beta1, f"{loss(rate, beta1):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="+", type=Path)
    parser.add_argument("--runs", type=Path, required=True, help="where every run's loss is kept")
    parser.add_argument("--optimizer", default="theopoula")
    parser.add_argument("--cells", nargs="+", default=CELLS, metavar="WIDTHxBATCH")
    arguments = parser.parse_args()
    runs = Runs(arguments.runs)
    table(arguments.optimizer, "text", "width", "batch", "rate", "beta1", "bits per byte")
    for cell in arguments.cells:
        for text in arguments.texts:
            search(runs, text, arguments.optimizer, cell)


if __name__ == "__main__":
    main()
