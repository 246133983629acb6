"""`sample` and `minimize`."""

import os
import warnings
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import real
from ._callback import Bounds, Function, wrap
from ._interrupt import deferred_interrupt
from ._results import ConvergenceWarning, Minimum, Samples, samples
from .potentials import Potential


def sample(
    potential: Function | Potential,
    x0: ArrayLike | None = None,
    *,
    seed: int = 0,
    chains: int = 4,
    draws: int = 1000,
    bounds: Bounds | None = None,
    inverse_temperature: float = 1.0,
    method: Literal["metropolis", "coordinatewise", "uniform", "untamed"] = "metropolis",
    oracle: Literal["exact", "subgradient", "minibatch"] = "exact",
    spread: float = 2.0,
    step_size: float | None = None,
    preconditioner: Literal["auto", "diagonal", "none"] = "auto",
    thin: int | None = None,
    max_thin: int = 4096,
    min_warmup: int = 0,
    attempts: int = 3,
    keep_draws: bool = True,
    directory: str | os.PathLike[str] | None = None,
    resume: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
) -> Samples:
    """Draws from `exp(-inverse_temperature * u)`, and warns if the draws are not to be trusted.

    Args:
        potential: A built-in one, or a function from a float64 vector x to `(u, subgradient)`.
            An infinite u rules the point out. An exception stops the run, and is raised here.
        x0: The middle of the chains' starts. A built-in potential needs none.
        seed: The draws depend on this, and not on the threads.
        chains: How many to run.
        draws: How many to keep of each.
        bounds: `(lower, upper)`, each a number, a vector or None. Both ends are excluded.
        inverse_temperature: β.
        method: Metropolis has no bias. The others are SG-TULAc, SG-TULAu and ULA.
        oracle: Unless it is "exact", u is ignored, so Metropolis cannot be used. A "minibatch"
            function is called with x and a NumPy generator, from which to draw its batch.
        spread: How far from x0 each unconstrained coordinate may start.
        step_size: In whitened coordinates. By default it is tuned.
        preconditioner: How warm-up whitens the coordinates.
        thin: Steps per draw. By default it is tuned, up to `max_thin`.
        max_thin: It bounds the length of a run.
        min_warmup: The least steps of warm-up, which otherwise ends once a chain mixes.
        attempts: A run that fails its checks becomes the warm-up of a longer one, this many times.
        keep_draws: Without them only statistics are kept, in constant memory.
        directory: Where to stream the draws and keep a checkpoint. Ctrl-C then waits for the end
            of a step, unless it is pressed again.
        resume: Go on with the run in `directory`, to the very draws of an unbroken one. Only a
            step that an exception or a second Ctrl-C broke off is taken again with new noise.
        threads: By default, all cores for a built-in potential, and the caller's for a function.
        progress: Show a bar. By default, in a terminal or a notebook.
    """
    if resume and directory is None:
        raise ValueError("resume needs the run's directory")
    native, arguments = prepare(locals(), oracle)
    with (
        progress_bar(progress, "{desc} {n}/{total} draws", chains * draws) as bar,
        # Inside the function, Ctrl-C would break a step off after it had used its noise.
        deferred_interrupt(directory is not None) as handle_interrupt,
    ):

        def report(so_far: tuple[int, int, int | None]) -> None:
            handle_interrupt()
            attempt, steps, drawn = so_far
            stage = f"warming up, {steps} steps" if drawn is None else "sampling"
            bar.set_description_str(stage if attempt == 1 else f"attempt {attempt}, {stage}", False)
            # A new attempt counts from zero, and tqdm would wait until it passed the last one.
            bar.n = bar.last_print_n = drawn or 0
            bar.update(0)

        result = samples(*native.sample(arguments, report), chains)
    if result.problems:
        warnings.warn(" ".join(result.problems), ConvergenceWarning, stacklevel=2)
    return result


def minimize(
    potential: Function | Potential,
    x0: ArrayLike | None = None,
    *,
    seed: int = 0,
    starts: int = 8,
    bounds: Bounds | None = None,
    spread: float = 2.0,
    first_inverse_temperature: float = 0.1,
    last_inverse_temperature: float = 1e10,
    stage_steps: int = 512,
    threads: int | None = None,
    progress: bool | None = None,
) -> Minimum:
    """Looks for the lowest point of u, by sampling while the inverse temperature β rises.

    Args:
        potential: As for `sample`, like `x0`, `seed`, `bounds`, `spread`, `threads` and `progress`.
        starts: How many chains to run.
        first_inverse_temperature: Barriers much higher than its inverse are not crossed.
        last_inverse_temperature: The result is within about d/β of a local minimum's value.
        stage_steps: The steps at each β, which then rises by up to half.
    """
    native, arguments = prepare(locals(), "exact")
    with progress_bar(progress, "minimising {percentage:3.0f}%", 1) as bar:

        def report(share: float) -> None:
            bar.n = share
            bar.update(0)

        x, value, values, evaluations = native.minimize(arguments, report)
    return Minimum(np.frombuffer(x), value, np.frombuffer(values), evaluations)


def prepare(given: dict[str, Any], oracle: str) -> tuple[_native.Potential, dict[str, Any]]:
    """The native potential, and the arguments as it takes them."""
    potential, arguments = given["potential"], dict(given)
    x0 = None if given["x0"] is None else real("x0", given["x0"], 1)
    if isinstance(potential, Potential):
        if given["bounds"] is not None or oracle != "exact":
            raise ValueError("a built-in potential has its own bounds, and an exact oracle")
        native = potential._native
        if x0 is not None and len(x0) != native.dimension:
            raise ValueError(f"x0 has {len(x0)} elements, but the potential has {native.dimension}")
    elif not callable(potential):
        raise TypeError(f"the potential must be a function, not {type(potential).__name__}")
    elif x0 is None:
        raise TypeError("a function needs x0, which gives the dimension")
    else:
        native = wrap(potential, len(x0), given["bounds"], oracle)
        # Threads would only take turns at the GIL, and the function may not expect them.
        if given["threads"] is None:
            arguments["threads"] = 1
    arguments["x0"] = None if x0 is None else x0.tobytes()
    return native, arguments


def progress_bar(shown: bool | None, label: str, total: int) -> Any:
    from tqdm.auto import tqdm

    return tqdm(
        total=total,
        disable=None if shown is None else not shown,
        bar_format=label + " |{bar}| {elapsed}",
        miniters=0,
        leave=False,
    )
