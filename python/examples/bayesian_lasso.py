"""A Bayesian lasso, once with the built-in potential and once with a NumPy function."""

import numpy as np
import sgtula

generator = np.random.default_rng(0)
truth = np.array([2.0, 0, 0, -1.5, 0, 0])
predictors = generator.normal(size=(60, len(truth)))
responses = predictors @ truth + generator.normal(scale=0.5, size=len(predictors))

built_in = sgtula.sample(sgtula.potentials.BayesianLasso(predictors, responses), seed=1)
print(built_in)


def potential(w: np.ndarray) -> tuple[float, np.ndarray]:
    """Noise of a known deviation of 0.5, no intercept, and Laplace priors of scale 0.5."""
    residuals = predictors @ w - responses
    value = 2 * residuals @ residuals + 2 * np.abs(w).sum()
    return value, 4 * predictors.T @ residuals + 2 * np.sign(w)


own = sgtula.sample(potential, np.zeros(len(truth)), seed=1)
print(own)
print("The mode:", sgtula.minimize(potential, np.zeros(len(truth)), starts=2).x.round(3))

for result, draws in [(built_in, built_in.variables()["coefficient"]), (own, own.draws)]:
    assert result.converged and np.allclose(draws.mean((0, 1)), truth, atol=0.25)
