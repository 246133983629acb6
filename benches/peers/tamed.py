"""The tamed Langevin step in JAX."""

import jax
import jax.numpy as jnp

STEP_SIZE, MU = 0.01, 1.0


def tamed_step(x: jax.Array, h: jax.Array, key: jax.Array, uniform: bool) -> jax.Array:
    residual = h - MU * x
    size = jnp.linalg.norm(residual) if uniform else jnp.abs(residual)
    drift = residual / (1 + STEP_SIZE**0.5 * size) + MU * x
    noise = jax.random.normal(key, x.shape, x.dtype)
    return x - STEP_SIZE * drift + (2 * STEP_SIZE) ** 0.5 * noise
