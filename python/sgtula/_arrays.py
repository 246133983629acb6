"""The user's arrays, as the native module needs them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]


def real(name: str, values: ArrayLike, dimensions: int) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be real numbers, not {array.dtype}")
    if np.ma.is_masked(values):
        raise ValueError(f"{name} must have no masked values")
    if dimensions == 1:
        array = np.atleast_1d(array)
    if array.ndim != dimensions:
        kind = "a vector" if dimensions == 1 else "a matrix"
        raise ValueError(f"{name} must be {kind}, but has shape {array.shape}")
    return array.astype(np.float64, copy=False)
