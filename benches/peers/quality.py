"""Validation bits per byte of the default run on a text, over several seeds."""

import argparse
import statistics

from harness import row, table, train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text")
    parser.add_argument("--optimizer", nargs="+", default=["theopoula", "adamw"])
    parser.add_argument("--at-most", type=float, default=float("inf"), help="fail above this mean")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    seeds = range(1, arguments.seeds + 1)
    table("Validation bits per byte", "optimiser", *(f"seed {seed}" for seed in seeds), "mean")
    for optimiser in arguments.optimizer:
        runs = (train(arguments.text, f"--optimizer={optimiser}", f"--seed={s}") for s in seeds)
        losses = [run["val_bpb"] for run in runs]
        mean = statistics.mean(losses)
        row(optimiser, *(f"{loss:.3f}" for loss in [*losses, mean]))
        if mean > arguments.at_most:
            raise SystemExit(f"the mean is above {arguments.at_most}")


if __name__ == "__main__":
    main()
