"""The Langevin step, noise included, beside jitted JAX on one core."""

import os
from functools import partial

# Before JAX starts, since it sizes its thread pool by the cores that it may use.
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import jax
import jax.numpy as jnp

from harness import KI, MI, Contender, ours, peer, race, ratio, row, table
from tamed import tamed_step


@partial(jax.jit, static_argnames=["uniform", "steps"])
def advance(x: jax.Array, h: jax.Array, key: jax.Array, uniform: bool, steps: int) -> jax.Array:
    """Many steps in one call, so that Python's dispatch is not what gets timed."""

    def step(index: int, x: jax.Array) -> jax.Array:
        return tamed_step(x, h, jax.random.fold_in(key, index), uniform)

    return jnp.asarray(jax.lax.fori_loop(0, steps, step, x))


def jitted(dimension: int, uniform: bool, generator: str) -> Contender:
    key = jax.random.key(0, impl=generator)
    x, h = jax.random.normal(key, (2, dimension))
    h *= 0.01
    steps = min(max(4 * MI // dimension, 4), 10_000)
    return peer(lambda: advance(x, h, key, uniform, steps).block_until_ready(), steps)


def main() -> None:
    print(f"JAX {jax.__version__}")
    columns = "one call", "chain", "JAX, threefry", "JAX, rbg", "call ratio", "chain ratio"
    table("f32 step with noise, ns per coordinate", "scheme", "d", *columns)
    for scheme in "cu":
        for dimension in [3, 16, 1000, 4 * KI, MI]:
            contenders = {way: ours(f"{way}-{scheme}", [dimension]) for way in ["tula", "chain"]}
            for generator in ["threefry2x32", "rbg"]:
                contenders[generator] = jitted(dimension, scheme == "u", generator)
            times = [time * 1e9 / dimension for time in race(contenders).values()]
            ratios = (ratio(min(times[2:]), mine) for mine in times[:2])
            row(f"SG-TULA{scheme}", f"{dimension:,}", *times, *ratios)


if __name__ == "__main__":
    main()
