"""The built-in potentials get their data in the right order."""

import numpy as np
import pytest
import sgtula
from sgtula import potentials

generator = np.random.default_rng(0)
# In Fortran's order, and of another type.
ROWS = generator.normal(size=(3, 12)).astype(np.float32).T
COMPLEX_ROWS = ROWS + 1j * generator.normal(size=ROWS.shape)
MAGNITUDES, LABELS = generator.uniform(size=12), np.arange(12) % 2 == 0


def lasso(x):
    w, sigma = x[:3], x[4]
    misfit = np.sum((ROWS @ w + x[3] - MAGNITUDES) ** 2)
    return 16 * np.log(sigma) + misfit / (2 * sigma**2) + 2 * np.abs(w).sum() / sigma


def logistic(x):
    logits = ROWS @ x[:3] + x[3]
    return np.sum(np.logaddexp(0, logits) - LABELS * logits) + 2 * np.abs(x[:3]).sum()


def phase_retrieval(rows, z):
    return np.mean((np.abs(rows @ z) ** 2 - MAGNITUDES**2) ** 2) / 2 + 2 * np.abs(z).sum()


def denoising(x):
    image = x.reshape(ROWS.shape)
    variation = sum(np.abs(np.diff(image, axis=axis)).sum() for axis in (0, 1))
    return np.sum((image - ROWS) ** 2) / (2 * 0.5**2) + 2 * variation


def lattice(x):
    field = x.reshape(3, 4)
    slopes = sum(np.sum((np.roll(field, 1, axis) - field) ** 2) for axis in (0, 1))
    return np.sum(-(x**2) / 2 + 2 * x**4 / 4) + 3 * slopes / 2


CASES = {
    "lasso": (potentials.BayesianLasso(ROWS, MAGNITUDES, 2), lasso),
    "logistic": (potentials.LogisticRegression(ROWS, LABELS, 2), logistic),
    "real": (potentials.PhaseRetrieval(ROWS, MAGNITUDES, 2), lambda x: phase_retrieval(ROWS, x)),
    "complex": (
        potentials.PhaseRetrieval(COMPLEX_ROWS, MAGNITUDES, 2),
        lambda x: phase_retrieval(COMPLEX_ROWS, x[:3] + 1j * x[3:]),
    ),
    "image": (potentials.Deblurring(ROWS, blur=0, noise=0.5, strength=2), denoising),
    "well": (potentials.DoubleWell(3), lambda x: (x @ x) ** 2 / 4 - x @ x / 2),
    "lattice": (potentials.GinzburgLandau((3, 4), -1, 2, 3), lattice),
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_subgradient(name):
    potential, expected = CASES[name]
    x = np.random.default_rng(1).uniform(0.5, 1.5, potential.dimension)
    slopes = [(expected(x + step) - expected(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))]
    value, subgradient = potential(x)
    assert value == pytest.approx(expected(x))
    np.testing.assert_allclose(subgradient, slopes, rtol=1e-5, atol=1e-5)


@pytest.mark.filterwarnings("ignore::sgtula.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("lasso", {"coefficient": (3,), "intercept": (), "sigma": ()}),
        ("complex", {"re_z": (3,), "im_z": (3,)}),
        ("image", {"pixel": (12, 3)}),
    ],
)
def test_draws_are_named_and_shaped(name, shapes):
    result = sgtula.sample(CASES[name][0], chains=1, draws=8, max_thin=1, attempts=1)
    variables = result.variables()
    assert {variable: draws.shape[2:] for variable, draws in variables.items()} == shapes
    flat = np.concatenate([draws.reshape(1, 8, -1) for draws in variables.values()], axis=2)
    assert (flat == result.draws).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: potentials.BayesianLasso(ROWS, MAGNITUDES[:6]), "12 rows, but there are 6"),
        (lambda: potentials.BayesianLasso(ROWS * np.nan, MAGNITUDES), "predictors must be finite"),
        (lambda: potentials.BayesianLasso(np.ma.masked_less(ROWS, 0), MAGNITUDES), "masked"),
        (lambda: potentials.LogisticRegression(ROWS, MAGNITUDES), "responses must be 0 or 1"),
        (lambda: potentials.Deblurring(MAGNITUDES, 1, 1, 1), "observed must be a matrix"),
        (lambda: potentials.DoubleWell(-1), "dimension must be from 1"),
        (lambda: potentials.DoubleWell(2)([1.0]), "x has 1 elements"),
    ],
)
def test_bad_data_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
