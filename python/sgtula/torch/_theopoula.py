"""SG-TheoPouLA."""

from typing import Any, Literal

from torch import Tensor
from torch.optim.optimizer import ParamsT

from ._folding import PENDING, Folding, finish_folding
from ._optimizer import NativeOptimizer


class SGTheoPouLA(NativeOptimizer):
    """Algorithm 1 of the paper: a tamed and boosted momentum step, with one state buffer.

    Every option but `folded` can be set for a group, and changed between steps.

    Args:
        params: Parameters or groups, on the CPU or an NVIDIA GPU.
        lr: λ. Each weight moves by about `lr ** 1.5` a step, so AdamW's rates do not carry over.
        beta1: The share of the momentum that a step keeps. The bias correction follows changes.
        eps: The threshold ε. Momenta below it get the full boost.
        weight_decay: Decoupled: a step removes the share `lr * weight_decay` of each weight.
        first_eps: Where the threshold starts.
        eps_warmup_steps: The steps over which it moves, log-linearly, to `eps`.
        inverse_temperature: β. If given, each step adds noise of variance `2 * lr / β`.
        momentum_format: "full" is float32, or float64 beside float64 weights.
        master_weights: Keep float32 copies of 16-bit parameters, which are otherwise rounded
            stochastically.
        folded: Have backward add each gradient to the momentum and free it. `grad` is then always
            None, so there is nothing to clip.
        seed: For noise and stochastic rounding. Replicas need the same one.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 0.01,
        beta1: float = 0.82,
        eps: float = 1e-11,
        weight_decay: float = 0.1,
        *,
        first_eps: float = 3e-4,
        eps_warmup_steps: int = 0,
        inverse_temperature: float | None = None,
        momentum_format: Literal["full", "bfloat16", "8bit"] = "full",
        master_weights: bool = False,
        folded: bool = False,
        seed: int = 0,
    ) -> None:
        defaults = {
            "lr": lr,
            "beta1": beta1,
            "eps": eps,
            "weight_decay": weight_decay,
            "first_eps": first_eps,
            "eps_warmup_steps": eps_warmup_steps,
            "inverse_temperature": inverse_temperature,
            "momentum_format": momentum_format,
            "master_weights": master_weights,
            "seed": seed,
        }
        super().__init__("folded" if folded else "theopoula", params, defaults)
        # The hooks come last, so that a refused optimiser leaves none behind.
        self._start_folding()

    @property
    def folded(self) -> bool:
        return self._kind == "folded"

    def remove_hooks(self) -> None:
        """Stops taking gradients from backward, so that another optimiser can have them."""
        if self._folding is not None:
            self._folding.remove()
            self._folding = None

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if isinstance(param_group, dict) and "folded" in param_group:
            raise ValueError("folded is an option of the whole optimiser, not of a group")
        super().add_param_group(param_group)
        if self._folding is not None:
            self._folding.hook(param_group["params"], len(self.param_groups) - 1)

    def zero_grad(self, set_to_none: bool = True) -> None:
        if self.folded and any(PENDING in state for state in self.state.values()):
            raise RuntimeError(
                "zero_grad() cannot discard gradients that are already folded into the momentum: "
                "call step() first, and check the loss before backward"
            )
        super().zero_grad(set_to_none)

    def _start_folding(self) -> None:
        if self.folded:
            self._folding = Folding(self)
            for number, group in enumerate(self.param_groups):
                self._folding.hook(group["params"], number)

    def _update(self) -> None:
        if self.folded:
            finish_folding(self)
        super()._update()

    def _check_saved(self, state: dict[str, Any], parameter: Tensor, key: object) -> None:
        super()._check_saved(state, parameter, key)
        if PENDING in state and not self.folded:
            raise ValueError(
                "a state saved between a folded backward and its step needs folded=True"
            )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # Loading a state comes here too, and keeps its hooks.
        if "_folding" not in self.__dict__:
            self._start_folding()
