"""The command's reading of tables and writing of draws, beside pandas, Polars and NumPy."""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from harness import Contender, peer, race, ratio, row, table
from process import SAMPLED, sgtula

ROUNDS = 5


def reading(path: Path) -> Contender:
    """The command reads all of a table before it looks for the response, and here stops there."""

    def run(_seconds: float) -> float:
        ended = sgtula("sample", "lasso", path, "--response=absent", codes=[1])
        assert "absent" in ended.log, ended.log
        return ended.seconds

    return run


def report(name: str, path: Path, contenders: dict[str, Contender]) -> None:
    mine, *peers = race(contenders, ROUNDS, seconds=0.01).values()
    megabytes = path.stat().st_size / 1e6
    row(name, megabytes, *(1e3 * seconds for seconds in [mine, *peers]), ratio(min(peers), mine))


def read_tables(directory: Path) -> None:
    columns = "MB", "sgtula, whole process", "pandas, exact", "Polars", "against the faster"
    table("Reading CSV, ms", "table", *columns)
    for rows, columns_, digits in (1009, 13, 17), (100_003, 47, 17), (300_007, 47, 3):
        values = np.random.default_rng(0).normal(size=(rows, columns_)).round(digits)
        pl.from_numpy(values).write_csv(path := directory / "table.csv")
        # By default pandas can be off in the last digit.
        exact = partial(pd.read_csv, path, float_precision="round_trip")
        peers = {"pandas": peer(exact), "Polars": peer(partial(pl.read_csv, path))}
        report(f"{rows:,} x {columns_}, {digits} decimals", path, {"ours": reading(path), **peers})

    table("Reading .npy, ms", "table", "MB", "sgtula, whole process", "NumPy", "ratio")
    np.save(path := directory / "table.npy", values)
    checked = peer(lambda: np.isfinite(np.load(path)).all())
    report(f"{rows:,} x {columns_}", path, {"ours": reading(path), "NumPy": checked})


def durably(write: Callable[[Any], object], path: Path) -> None:
    with path.open("wb") as file:
        write(file)
        file.flush()
        os.fsync(file.fileno())


def write_draws(directory: Path, dimension: int, draws: int) -> None:
    def mine(_seconds: float) -> float:
        """Its own clock stops when the diagnostics are done."""
        with tempfile.TemporaryDirectory() as out:
            ended = sgtula("sample", "double-well", *flags, "--out", out, codes=SAMPLED)
        return float(ended.seconds - ended.summary()["seconds"])

    def theirs(write_csv: Callable[[Any], object], _seconds: float) -> float:
        with tempfile.TemporaryDirectory() as out:
            start = time.perf_counter()
            durably(lambda file: np.save(file, values), Path(out, "draws.npy"))
            durably(write_csv, Path(out, "draws.csv"))
            return time.perf_counter() - start

    flags = f"--dimension={dimension}", f"--draws={draws}", "--thin=1", "--json"
    values = np.random.default_rng(0).normal(size=(4 * draws, dimension))
    writers = {"pandas": pd.DataFrame(values).to_csv, "Polars": pl.from_numpy(values).write_csv}
    peers = {name: partial(theirs, write) for name, write in writers.items()}
    writers["Polars"](directory / "draws.csv")
    report(f"4 x {draws:,} x {dimension}", directory / "draws.csv", {"ours": mine, **peers})


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        read_tables(Path(directory))
        columns = "MB of CSV", "sgtula, with its report", "pandas", "Polars", "against the faster"
        table("Writing draws as .npy and CSV, and syncing them, ms", "draws", *columns)
        write_draws(Path(directory), 13, 1009)
        write_draws(Path(directory), 23, 30_011)


if __name__ == "__main__":
    main()
