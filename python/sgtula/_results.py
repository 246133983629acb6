"""What `sample` and `minimize` return."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from ._arrays import Array

# In the native module's order, with ArviZ's names.
STATISTICS = [
    "mean",
    "sd",
    "q5",
    "q50",
    "q95",
    "mcse_mean",
    "mcse_sd",
    "ess_bulk",
    "ess_tail",
    "r_hat",
]
SHOWN = ["mean", "sd", "q5", "q95", "ess_bulk", "ess_tail", "r_hat"]
MOST_ROWS = 24


class ConvergenceWarning(UserWarning):
    """A run's draws are not to be trusted."""


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """A run of the sampler. Printing it gives a table.

    Attributes:
        names: One for each value in a draw.
        statistics: An array over those for each of mean, sd, q5, q50, q95, mcse_mean, mcse_sd,
            ess_bulk, ess_tail and r_hat.
        problems: Reasons not to trust the draws, each with what to do.
        bias: The bias measure. Under Metropolis, a large one suggests a wrong subgradient.
        thin: Steps per draw.
        attempts: How many runs were made. All but the last became warm-up.
        evaluations: Calls of the potential in all chains.
        warmup: A chain's mean steps before its first draw.
        step_size: The chains' mean, in whitened coordinates.
        acceptance: The share of moves that were accepted.
        undefined: Moves that were rejected for a NaN, or a value of minus infinity.
    """

    _draws: Array | None
    names: list[str]
    statistics: dict[str, Array]
    problems: list[str]
    bias: float
    thin: int
    attempts: int
    evaluations: int
    warmup: int
    step_size: float
    acceptance: float
    undefined: int

    @property
    def draws(self) -> Array:
        """Of shape (chains, draws, d)."""
        if self._draws is None:
            raise AttributeError("with keep_draws=False there are only statistics")
        return self._draws

    @property
    def converged(self) -> bool:
        """Whether there are no problems."""
        return not self.problems

    def variables(self) -> dict[str, Array]:
        """The draws by name: `x[0]`, `x[1]` and so on make up `x`."""
        found, start = {}, 0
        for variable, names in groupby(self.names, lambda name: name.partition("[")[0]):
            *earlier, last = names
            shape = [int(index.rstrip("]")) + 1 for index in last.split("[")[1:]]
            columns = self.draws[:, :, start : start + len(earlier) + 1]
            found[variable] = columns.reshape(*columns.shape[:2], *shape)
            start += columns.shape[2]
        return found

    def to_arviz(self) -> Any:
        """The variables as ArviZ's InferenceData, or from its version 1 on, a DataTree."""
        try:
            import arviz
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError("to_arviz() needs ArviZ: pip install arviz") from error
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=self.variables())
        return arviz.from_dict({"posterior": self.variables()})

    def __repr__(self) -> str:
        names = self.names[:MOST_ROWS]
        width = max(map(len, names))
        lines = [" " * width + "".join(f"{column:>11}" for column in SHOWN)]
        for row, name in enumerate(names):
            cells = (f"{self.statistics[column][row]:11.4g}" for column in SHOWN)
            lines.append(name.ljust(width) + "".join(cells))
        if hidden := len(self.names) - len(names):
            lines.append(f"and {hidden} more")
        return "\n".join(lines + (self.problems or ["Converged."]))


@dataclass(frozen=True, eq=False)
class Minimum:
    """The lowest point that any start evaluated.

    Attributes:
        x: The point.
        value: The potential there.
        values: Each start's best value. If few agree with the best, a lower one may well exist.
        evaluations: Calls of the potential from all starts.
    """

    x: Array
    value: float
    values: Array = field(repr=False)
    evaluations: int


def samples(
    fields: dict[str, Any], names: list[str], draws: bytearray | None, chains: int
) -> Samples:
    columns = np.frombuffer(fields.pop("statistics")).reshape(len(names), -1).T
    kept = None if draws is None else np.frombuffer(draws).reshape(chains, -1, len(names))
    return Samples(kept, names, dict(zip(STATISTICS, columns, strict=True)), **fields)
