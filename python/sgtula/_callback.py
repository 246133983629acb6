"""A Python function as a native potential."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import real

Function = Callable[..., tuple[Any, ArrayLike]]
Bounds = tuple[ArrayLike | None, ArrayLike | None]


def wrap(
    function: Function, dimension: int, bounds: Bounds | None, oracle: str
) -> _native.Potential:
    has_value = oracle == "exact"

    def evaluate(position: bytearray, key: tuple[int, int, int] | None) -> tuple[float, bytes]:
        x = np.frombuffer(position)
        returned = function(x) if key is None else function(x, np.random.default_rng(key))
        if not isinstance(returned, tuple) or len(returned) != 2:
            kind = type(returned).__name__
            raise TypeError(f"the potential must return a tuple (u, subgradient), not this {kind}")
        value, subgradient = returned
        if not (
            type(subgradient) is np.ndarray
            and subgradient.dtype == x.dtype
            and subgradient.ndim == 1
        ):
            subgradient = real("the potential's subgradient", subgradient, 1)
        if len(subgradient) != dimension:
            raise ValueError(
                f"the potential's subgradient has {len(subgradient)} elements, but x has {dimension}"
            )
        if not isinstance(value, float):
            value = one_number(value) if has_value else 0.0
        return value, subgradient.tobytes()

    return _native.Potential.callback(evaluate, intervals(bounds, dimension), oracle)


def one_number(value: ArrayLike) -> float:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "iuf":
        raise TypeError(f"the potential's value must be one real number, not {value!r}")
    return float(array.item())


def intervals(bounds: Bounds | None, dimension: int) -> bytes:
    table = np.tile([-np.inf, np.inf], (dimension, 1))
    if bounds is None:
        return table.tobytes()
    # SciPy's list of pairs would be misread in two dimensions.
    if not isinstance(bounds, tuple) or len(bounds) != 2:
        raise TypeError("bounds must be a tuple (lower, upper)")
    for column, given in zip(table.T, bounds, strict=True):
        if given is not None:
            ends = real("bounds", given, 1)
            if len(ends) not in (1, dimension):
                raise ValueError(f"bounds has {len(ends)} elements, but x0 has {dimension}")
            column[:] = ends
    if not (table[:, 0] < table[:, 1]).all():
        raise ValueError("each lower bound must be below its upper one")
    return table.tobytes()
