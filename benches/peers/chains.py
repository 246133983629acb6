"""Many chains on the WGPU backend beside jitted JAX. Prints the seconds per step as JSON.

Both take SG-TULAc steps on the double well with an L1 penalty. Ours also keeps the moments.
"""

import argparse
import json
import os
from functools import partial

# Otherwise JAX takes most of the GPU's memory, and our driver needs some.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import jax.numpy as jnp

from harness import Contender, ours, peer, race
from tamed import tamed_step


@partial(jax.jit, static_argnames=["steps"])
def advance(x: jax.Array, key: jax.Array, steps: int) -> jax.Array:
    def step(index: int, x: jax.Array) -> jax.Array:
        h = (jnp.sum(x * x, axis=1, keepdims=True) - 1) * x + jnp.sign(x)
        return tamed_step(x, h, jax.random.fold_in(key, index), uniform=False)

    return jnp.asarray(jax.lax.fori_loop(0, steps, step, x))


def jitted(chains: int, dimension: int, steps: int, generator: str) -> Contender:
    key = jax.random.key(0, impl=generator)
    x = 0.5 * jax.random.normal(key, (chains, dimension))
    return peer(lambda: advance(x, key, steps).block_until_ready(), steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adapter", type=int, default=0, help="as `sgtula devices` numbers them")
    parser.add_argument("--chains", type=int, default=1 << 16)
    parser.add_argument("--dimension", type=int, default=16)
    parser.add_argument("--steps", type=int, default=1000, help="in each of JAX's calls")
    parser.add_argument("--seconds", type=float, default=0.2, help="of each round")
    arguments = parser.parse_args()

    shape = arguments.chains, arguments.dimension
    contenders = {"ours": ours("many-chains", shape, "--wgpu", str(arguments.adapter))}
    for generator in ["threefry2x32", "rbg"]:
        contenders[generator] = jitted(*shape, arguments.steps, generator)
    times = race(contenders, rounds=5, seconds=arguments.seconds)
    print(json.dumps({"jax": jax.__version__, "platform": jax.default_backend(), **times}))


if __name__ == "__main__":
    main()
