"""Built-in potentials. They copy their data, and run on all cores without the GIL."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, real

__all__ = [
    "BayesianLasso",
    "Deblurring",
    "DoubleWell",
    "GinzburgLandau",
    "LogisticRegression",
    "PhaseRetrieval",
    "Potential",
]


class Potential:
    """A built-in potential. Like your own, it is called with x and returns u and a subgradient."""

    def __init__(self, native: _native.Potential) -> None:
        self._native = native

    @property
    def dimension(self) -> int:
        return self._native.dimension

    def __call__(self, x: ArrayLike) -> tuple[float, Array]:
        value, subgradient = self._native.evaluate(real("x", x, 1).tobytes())
        return value, np.frombuffer(subgradient)


class BayesianLasso(Potential):
    """Park and Casella's. x is the coefficients, the intercept, and the noise's deviation σ.

    Each coefficient has a Laplace prior of scale `σ / strength`, so standardise the predictors.
    """

    def __init__(self, predictors: ArrayLike, responses: ArrayLike, strength: float = 1.0) -> None:
        rows = paired("predictors", predictors, "responses", responses)
        super().__init__(_native.Potential.lasso(*rows, strength))


class LogisticRegression(Potential):
    """For responses of 0 and 1. x is the coefficients and the intercept.

    Each coefficient has a Laplace prior of scale `1 / strength`, so standardise the predictors.
    """

    def __init__(self, predictors: ArrayLike, responses: ArrayLike, strength: float = 1.0) -> None:
        rows = paired("predictors", predictors, "responses", responses)
        super().__init__(_native.Potential.logistic(*rows, strength))


class PhaseRetrieval(Potential):
    """`mean((abs(sensing @ z) ** 2 - magnitudes ** 2) ** 2) / 2 + strength * sum(abs(z))`.

    With complex `sensing`, x is the real parts of z and then the imaginary ones. Draws are all
    turned to one global phase.
    """

    def __init__(self, sensing: ArrayLike, magnitudes: ArrayLike, strength: float = 0.0) -> None:
        matrix, imaginary = np.asanyarray(sensing), None
        real_parts, measured = paired("sensing", matrix.real, "magnitudes", magnitudes)
        if np.iscomplexobj(matrix):
            # A row is the conjugate of a sensing vector.
            imaginary = real("sensing", matrix.conj().imag, 2).tobytes()
        super().__init__(
            _native.Potential.phase_retrieval(real_parts, imaginary, measured, strength)
        )


class Deblurring(Potential):
    """An image under a total-variation prior. x is its pixels, row after row.

    It was blurred by a Gaussian of deviation `blur` pixels, and has noise of deviation `noise`.
    """

    def __init__(self, observed: ArrayLike, blur: float, noise: float, strength: float) -> None:
        image = real("observed", observed, 2)
        shape, pixels = list(image.shape), image.tobytes()
        super().__init__(_native.Potential.deblurring(shape, pixels, blur, noise, strength))


class DoubleWell(Potential):
    """`|x|⁴/4 − |x|²/2`."""

    def __init__(self, dimension: int) -> None:
        super().__init__(_native.Potential.double_well(max(dimension, 0)))


class GinzburgLandau(Potential):
    """`Σ quadratic x²/2 + quartic x⁴/4 + coupling |∇x|²/2`, on a periodic lattice of 1 to 3 axes."""

    def __init__(
        self, shape: Sequence[int], quadratic: float, quartic: float, coupling: float
    ) -> None:
        if not 1 <= len(shape) <= 3 or min(shape) < 1:
            raise ValueError(f"shape must have 1 to 3 positive sides, not {shape}")
        sides = [1, 1, *shape][-3:]
        super().__init__(_native.Potential.ginzburg_landau(sides, quadratic, quartic, coupling))


def paired(name: str, rows: ArrayLike, other_name: str, others: ArrayLike) -> tuple[bytes, bytes]:
    matrix, vector = real(name, rows, 2), real(other_name, others, 1)
    if len(matrix) != len(vector):
        raise ValueError(f"{name} has {len(matrix)} rows, but there are {len(vector)} {other_name}")
    return matrix.tobytes(), vector.tobytes()
