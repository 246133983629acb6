"""Stores ArviZ's diagnostics of seeded draws for the sampler's tests."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import arviz as az
import numpy as np

from harness import ROOT

FIGURES = ROOT / "sampler/tests/diagnostics.json"


class Case(NamedTuple):
    process: str
    chains: int
    draws: int
    memory: float


CASES = [
    Case("linear", 4, 1000, 0.0),
    Case("linear", 3, 333, 0.5),
    Case("linear", 4, 1000, -0.3),
    Case("linear", 4, 501, -0.95),
    Case("linear", 4, 5000, 0.97),
    Case("linear", 4, 1024, 0.9999),
    Case("linear", 2, 1027, 0.9999),
    Case("linear", 1, 1001, 0.7),
    Case("linear", 64, 20, 0.3),
    *(Case("linear", 2, draws, 0.8) for draws in (4, 5, 7, 10, 13)),
    *(Case("metropolis", 4, draws, 0.0) for draws in (25, 200, 999, 1000, 1001)),
    Case("rounded", 4, 500, 0.6),
    Case("binary", 4, 301, 0.6),
    Case("reciprocal", 4, 1000, 0.4),
]


def uniforms(state: int) -> Iterator[float]:
    """The top 53 bits of a linear congruential generator."""
    while True:
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        yield (state >> 11) / 2**53


def chain(case: Case, source: Iterator[float]) -> Iterator[float]:
    """The test repeats this bit for bit, so it keeps to exactly rounded arithmetic."""
    x = 0.0
    while True:
        noise = next(source) + next(source) + next(source) - 1.5
        if case.process == "metropolis":
            proposal = x + 20 * noise
            if next(source) * (1 + proposal * proposal) < 1 + x * x:
                x = proposal
        else:
            x = case.memory * x + noise
        match case.process:
            case "rounded":
                yield float(round(3 * x))
            case "binary":
                yield float(x > 0.3)
            case "reciprocal":
                yield 1 / (x * x * x)
            case _:
                yield x


def draws(case: Case, seed: int) -> Any:
    source = uniforms(seed)
    return np.array([list(islice(chain(case, source), case.draws)) for _ in range(case.chains)])


def figures(values: Any) -> list[float | None]:
    """In the order of the fields of `Statistics`."""
    return [
        values.mean(),
        values.std(ddof=1),
        *np.quantile(values, [0.05, 0.5, 0.95]),
        *(np.asarray(az.mcse(values, method=method)).item() for method in ("mean", "sd")),
        *(float(az.ess(values, method=method)) for method in ("bulk", "tail")),
        az.rhat(values) if len(values) > 1 else None,
    ]


def main() -> None:
    rows = [
        json.dumps({**case._asdict(), "seed": seed, "figures": figures(draws(case, seed))})
        for seed, case in enumerate(CASES)
    ]
    FIGURES.write_text("[\n" + ",\n".join(rows) + "\n]\n")


if __name__ == "__main__":
    main()
