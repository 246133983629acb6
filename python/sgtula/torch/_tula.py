"""SG-TULA."""

from typing import Literal

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from ._host import has_other_ranks
from ._optimizer import NativeOptimizer


class SGTULA(NativeOptimizer):
    """The paper's tamed Langevin step, which samples `exp(-β * loss)`.

    It is unadjusted, so its draws are biased, and more so for a larger `lr`. Every option can be set
    for a group, and changed between steps.

    Args:
        params: Parameters or groups, on the CPU or an NVIDIA GPU.
        lr: λ, which must be below `1 / (4 * mu)`.
        mu: μ: the part `mu * x` of the gradient is not tamed. It draws a far-off target inwards.
        scheme: Tame each coordinate by its own size (SG-TULAc), or all by one norm (SG-TULAu).
        inverse_temperature: β. Infinity turns the noise off.
        gradient_scale: Multiplies each gradient, as when scaling a mean loss up to the data set.
        master_weights: Keep float32 copies of 16-bit parameters, which are otherwise rounded
            stochastically.
        seed: By default, drawn from PyTorch's generator. With more than one rank it must be given.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor,
        mu: float,
        *,
        scheme: Literal["coordinatewise", "uniform"] = "coordinatewise",
        inverse_temperature: float = 1.0,
        gradient_scale: float = 1.0,
        master_weights: bool = False,
        seed: int | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "mu": mu,
            "scheme": scheme,
            "inverse_temperature": inverse_temperature,
            "gradient_scale": gradient_scale,
            "master_weights": master_weights,
            "seed": fresh_seed() if seed is None else seed,
        }
        super().__init__("langevin", params, defaults)


def fresh_seed() -> int:
    if has_other_ranks():
        raise ValueError(
            "give SGTULA a seed: the same on ranks that replicate one model, "
            "and different ones for separate chains"
        )
    return int(torch.randint(1 << 62, (), device="cpu"))
