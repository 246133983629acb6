"""What the two optimisers share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import ParamsT

from .. import _native
from ._folding import Folding, refuse_claimed
from ._host import HALVES, Host, LossScale, has_shape, is_capturing

Loss = TypeVar("Loss")


@dataclass
class Sealed:
    """Carries state through `Optimizer.load_state_dict`, which would cast it to the weights' type."""

    state: dict[str, Any]


class NativeOptimizer(Optimizer):
    # A GradScaler then sets `found_inf` and `grad_scale`, and leaves the rest to the step.
    _step_supports_amp_scaling = True
    _folding: Folding | None = None

    def __init__(self, kind: str, params: ParamsT, defaults: dict[str, Any]) -> None:
        self._kind = kind
        self._start()
        super().__init__(params, {**defaults, "step": 0})

    def _start(self) -> None:
        """Makes what is neither saved nor pickled."""
        self._engine = _native.Engine(self._kind, Host)
        self._versions: dict[Tensor, int] = {}

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if isinstance(param_group, dict):
            _native.check_options(self._kind, {**self.defaults, **param_group})
        super().add_param_group(param_group)

    @overload
    def step(self, closure: None = None) -> None: ...
    @overload
    def step(self, closure: Callable[[], Loss]) -> Loss: ...
    def step(self, closure: Callable[[], Loss] | None = None) -> Loss | None:
        """Updates every parameter that has a gradient, and returns what the closure did."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        update_outside_compilation(self)
        return loss

    def take_skipped(self) -> int:
        """How many coordinates were left alone since the last call, for gradients that were not
        finite. It waits for any GPU."""
        return self._engine.take_skipped(Host)

    def _update(self) -> None:
        scale = None
        if (overflowed := getattr(self, "found_inf", None)) is not None:
            scale = LossScale(overflowed, getattr(self, "grad_scale", None))
            scale.bring_in_range(self.param_groups)
        mastered = self._adopt_edits()
        try:
            self._run(scale)
        except BaseException:
            # A GradScaler would leave these, and multiply its next scale by this one.
            for name in "found_inf", "grad_scale":
                self.__dict__.pop(name, None)
            raise
        self._versions = {parameter: parameter._version for parameter in mastered}

    def _run(self, scale: LossScale | None) -> None:
        for is_retry in False, True:
            try:
                return self._engine.step(Host(self), self.param_groups, self.state, scale)
            except _native.NoRoom as error:
                if is_retry:
                    raise torch.cuda.OutOfMemoryError(str(error)) from None
                # The kernels and their lists are outside PyTorch's allocator, which may hold it all.
                torch.cuda.empty_cache()

    def _adopt_edits(self) -> list[Tensor]:
        """Takes what others have written to 16-bit weights into their masters, which would otherwise
        overwrite it. Returns every parameter that may have a master."""
        groups = [group for group in self.param_groups if group.get("master_weights")]
        mastered = [one for group in groups for one in group["params"] if one.dtype in HALVES]
        for parameter in mastered:
            if self._versions.get(parameter) != parameter._version:
                state = self.state.get(parameter, {})
                if "master" in state and has_shape(state, parameter):
                    master = state["master"]
                    weights = parameter.detach().to(master.device)
                    master.copy_(master.where(master.to(weights.dtype) == weights, weights))
        return mastered

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Copies the state, in its own types. If it does not fit, nothing changes."""
        # As the last hook, it sees what the user's own have made of the state.
        with self.register_load_state_dict_pre_hook(lambda _, saved: self._seal(saved)):
            super().load_state_dict(state_dict)

    def _seal(self, saved: dict[str, Any]) -> dict[str, Any]:
        states = dict(saved["state"])
        # The base class refuses groups of other sizes.
        for group, own in zip(saved["param_groups"], self.param_groups, strict=False):
            try:
                _native.check_options(self._kind, group)
            except ValueError as error:
                raise ValueError(f"{type(self).__name__} cannot load this state: {error}") from None
            for key, parameter in zip(group["params"], own["params"], strict=False):
                if isinstance(state := states.get(key), dict):
                    self._check_saved(state, parameter, key)
                    copied = {name: copy_to(value, parameter) for name, value in state.items()}
                    states[key] = Sealed(copied)
        return {**saved, "state": states}

    def _check_saved(self, state: dict[str, Any], parameter: Tensor, key: object) -> None:
        if not has_shape(state, parameter):
            shape = tuple(parameter.shape)
            raise ValueError(f"the saved state of parameter {key} does not have its shape, {shape}")

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_kind": self._kind}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for parameter, entry in self.state.items():
            if isinstance(entry, Sealed):
                self.state[parameter] = entry.state
        if "_engine" not in self.__dict__:
            self._start()


def update(optimizer: NativeOptimizer) -> None:
    # First, because state that is made during a capture is never filled.
    if is_capturing():
        raise RuntimeError("a step cannot be captured in a CUDA graph: call it after replay()")
    if optimizer._folding is None:
        refuse_claimed(optimizer)
    optimizer._update()


update_outside_compilation = torch.compiler.disable(update)


def copy_to(value: object, parameter: Tensor) -> object:
    return value.detach().to(parameter.device, copy=True) if isinstance(value, Tensor) else value
