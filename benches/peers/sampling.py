"""The sampler through each interface, and from Python beside nutpie, SciPy and ArviZ.

It needs the Python package, and the C library where pkg-config finds it.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import arviz as az
import numpy as np
import nutpie
import scipy.optimize
import scipy.signal
import sgtula
from nutpie.compiled_pyfunc import from_pyfunc

import diagnostics
import process
from harness import ROOT, Contender, ours, peer, race, ratio, row, table

THIN = 20
SEEDS = range(3)
Potential = Callable[[Any], tuple[Any, Any]]


def double_well(x: Any, sign: float = 1) -> tuple[Any, Any]:
    square = x @ x
    return sign * square * (square / 4 - 0.5), sign * (square - 1) * x


def lasso(rows: int, columns: int, strength: float = 1, sign: float = 1) -> Potential:
    """With correlated predictors, and a fifth of the coefficients not zero."""
    random = np.random.default_rng(0)
    predictors = random.normal(size=(rows, columns)) + random.normal(size=(rows, 1))
    responses = predictors @ (np.arange(columns) % 5 == 0) + random.normal(size=rows)
    signed, penalty = sign * predictors, sign * strength

    def potential(w: Any) -> tuple[Any, Any]:
        residuals = predictors @ w - responses
        value = residuals @ residuals / 2 + strength * np.abs(w).sum()
        return sign * value, residuals @ signed + penalty * np.sign(w)

    return potential


# Each makes its potential or, at the same cost, its log density.
TARGETS: dict[str, tuple[Callable[..., Potential], int]] = {
    "double well, d = 7": (lambda sign: partial(double_well, sign=sign), 7),
    "lasso, 211 x 13": (partial(lasso, 211, 13), 13),
    "lasso, 1009 x 61": (partial(lasso, 1009, 61), 61),
}


def compile_native(directory: Path) -> Path:
    def package(*flags: str) -> list[str]:
        return subprocess.check_output(["pkg-config", *flags, "sgtula"], text=True).split()

    program, (libraries,) = directory / "sampler", package("--variable=libdir")
    source, rpath = ROOT / "benches/c/sampler.cpp", f"-Wl,-rpath,{libraries}"
    flags = "-std=c++17", "-O3", "-march=native", *package("--cflags", "--libs"), rpath
    subprocess.run(["c++", source, "-o", program, *flags], check=True)
    return program


def from_python(potential: Any, x0: Any) -> Contender:
    def run(_seconds: float) -> float:
        start = time.perf_counter()
        result = sgtula.sample(potential, x0, thin=THIN, attempts=1, threads=1)
        return float((time.perf_counter() - start) / result.evaluations)

    return run


def from_command(dimension: int) -> Contender:
    def run(_seconds: float) -> float:
        flags = f"--dimension={dimension}", f"--thin={THIN}", "--threads=1", "--json"
        ended = process.sgtula("sample", "double-well", *flags, codes=process.SAMPLED)
        return float(ended.seconds / ended.summary()["evaluations"])

    return run


def interfaces() -> None:
    names = (
        "Rust",
        "C",
        "C++",
        "command",
        "Python, built in",
        "NumPy function",
        "the function alone",
    )
    table("A whole run on the double well, ns per evaluation on one thread", "d", *names)
    with tempfile.TemporaryDirectory() as directory:
        native = compile_native(Path(directory))
        for dimension in 3, 37, 1009:
            x0 = np.zeros(dimension)
            contenders = [
                ours("sample", [dimension, THIN]),
                process.Process(native, "c", dimension, THIN).ask,
                process.Process(native, "c++", dimension, THIN).ask,
                from_command(dimension),
                from_python(sgtula.potentials.DoubleWell(dimension), None),
                from_python(double_well, x0),
                peer(partial(double_well, x0)),
            ]
            times = race(dict(zip(names, contenders, strict=True)), rounds=3, seconds=0.05)
            row(dimension, *(f"{seconds * 1e9:,.0f}" for seconds in times.values()))


def nuts(log_density: Potential, dimension: int, seed: int, low_rank: bool) -> Any:
    model = from_pyfunc(
        dimension,
        lambda: log_density,
        lambda *_: lambda x: {"x": x},
        [np.dtype(float)],
        [(dimension,)],
        ["x"],
    )
    settings = {"chains": 4, "cores": 1, "progress_bar": False, "save_warmup": False}
    trace = nutpie.sample(model, seed=seed, low_rank_modified_mass_matrix=low_rank, **settings)
    return trace.posterior["x"].values


def effective_draws() -> None:
    columns = "sgtula", "nutpie, diagonal", "low-rank", "against the better", "means apart, in sd"
    table("From a NumPy function: least bulk ESS a second, on one thread", "target", *columns)
    nuts(partial(double_well, sign=-1), 1, 0, low_rank=False)
    for name, (make, dimension) in TARGETS.items():
        potential, log_density, apart = make(sign=1), make(sign=-1), 0.0
        rates: list[list[float]] = [[], [], []]
        for seed in SEEDS:
            for found, low_rank in zip(rates, [None, False, True], strict=True):
                start = time.perf_counter()
                if low_rank is None:
                    result = sgtula.sample(potential, np.zeros(dimension), seed=seed)
                    draws = result.draws
                else:
                    draws = nuts(log_density, dimension, seed, low_rank)
                seconds = time.perf_counter() - start
                found.append(min(az.ess(draws[..., i]) for i in range(dimension)) / seconds)
            assert result.converged, result.problems
            errors = (result.draws.mean((0, 1)) - draws.mean((0, 1))) / draws.std((0, 1))
            apart = max(apart, float(abs(errors).max()))
        mine, *peers = map(statistics.geometric_mean, rates)
        row(name, *(f"{rate:,.0f}" for rate in [mine, *peers]), ratio(mine, max(peers)), apart)


def ripples(x: Any) -> tuple[Any, Any]:
    """Rastrigin's function, whose least value is 0."""
    angles = 2 * np.pi * x
    return np.sum(x * x + 10 - 10 * np.cos(angles)), 2 * x + 20 * np.pi * np.sin(angles)


def minimising() -> None:
    columns = "seconds", "value", "SciPy's basinhopping", "value"
    table("Minimising with the defaults, from x = 3", "target", *columns)
    for name, potential, dimension in [
        ("Rastrigin, d = 11", ripples, 11),
        ("lasso, 211 x 13", lasso(211, 13), 13),
        ("lasso, 53 x 61, mostly zeros", lasso(53, 61, strength=20), 61),
    ]:
        x0, start = np.full(dimension, 3.0), time.perf_counter()
        mine = sgtula.minimize(potential, x0).value
        middle = time.perf_counter()
        local = {"jac": True, "method": "L-BFGS-B"}
        theirs = scipy.optimize.basinhopping(potential, x0, minimizer_kwargs=local, rng=0).fun
        row(name, middle - start, f"{mine:.6f}", time.perf_counter() - middle, f"{theirs:.6f}")


def convergence_checks() -> None:
    table("One quantity's diagnostics, ms on one thread", "draws", "sgtula", "ArviZ", "ratio")
    for chains, draws in (4, 1000), (3, 100_003):
        noise = np.random.default_rng(0).normal(size=(chains, draws))
        values = scipy.signal.lfilter([1], [1, -0.5], noise)
        theirs = peer(partial(diagnostics.figures, values))
        times = race({"ours": ours("diagnostics", [chains, draws]), "ArviZ": theirs}, rounds=5)
        shown = (1e3 * seconds for seconds in times.values())
        row(f"{chains} x {draws:,}", *shown, ratio(times["ArviZ"], times["ours"]))


def main() -> None:
    parts = {
        part.__name__: part
        for part in [interfaces, effective_draws, minimising, convergence_checks]
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    warnings.simplefilter("ignore", sgtula.ConvergenceWarning)
    for name in parser.parse_args().only:
        parts[name]()


if __name__ == "__main__":
    main()
