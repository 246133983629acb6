"""Folded mode: backward adds each gradient to its momentum, and frees it."""

import weakref
from collections import Counter
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from .. import _native
from ._host import FLOATS, Host, has_other_ranks, has_shape, is_capturing, momentum_dtype

PENDING = _native.PENDING


class Folding:
    """An optimiser's hooks. They go when it does."""

    # How many optimisers fold each parameter, by its id.
    claims: ClassVar[Counter[int]] = Counter()

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = weakref.ref(optimizer)
        self.hooked: list[tuple[Tensor, RemovableHandle]] = []
        self.remove = weakref.finalize(optimizer, self.unhook)

    def hook(self, parameters: list[Tensor], group_number: int) -> None:
        refuse_ranks()
        hook = partial(fold_if_alive, self.optimizer, group_number)
        for parameter in dict.fromkeys(parameters):
            if parameter.dtype in FLOATS and parameter.is_leaf:
                # A frozen parameter takes no hook, but keeps one for when it thaws.
                was_trained = parameter.requires_grad
                handle = parameter.requires_grad_().register_post_accumulate_grad_hook(hook)
                parameter.requires_grad_(was_trained)
                self.hooked.append((parameter, handle))
                self.claims[id(parameter)] += 1

    def unhook(self) -> None:
        for parameter, handle in self.hooked:
            handle.remove()
            self.claims[id(parameter)] -= 1
            if not self.claims[id(parameter)]:
                del self.claims[id(parameter)]


def refuse_ranks() -> None:
    if has_other_ranks():
        raise RuntimeError(
            "folded mode frees each gradient before DistributedDataParallel or FSDP could "
            "average it: use folded=False with more than one rank"
        )


def refuse_claimed(optimizer: Optimizer) -> None:
    """For an optimiser without hooks, which would never see these gradients."""
    if Folding.claims and any(
        id(parameter) in Folding.claims and parameter.requires_grad and parameter.grad is None
        for group in optimizer.param_groups
        for parameter in group["params"]
    ):
        raise RuntimeError(
            "a folded optimiser takes this one's gradients: call remove_hooks() on it, or if it "
            "is no longer in use, drop its scheduler too and call gc.collect()"
        )


def fold_if_alive(
    optimizer: "weakref.ref[Optimizer]", group_number: int, parameter: Tensor
) -> None:
    if (alive := optimizer()) is not None:
        fold(alive, group_number, parameter)


def fold(optimizer: Optimizer, group_number: int, parameter: Tensor) -> None:
    gradient, group = parameter.grad, optimizer.param_groups[group_number]
    if gradient is None:
        if Folding.claims[id(parameter)] > 1:
            raise RuntimeError(
                "two folded optimisers share a parameter: call remove_hooks() on the earlier one"
            )
        # An autograd Function gave it none.
        return
    if is_capturing():
        # It holds nothing until a replay.
        parameter.grad = None
        raise RuntimeError("a folded backward cannot be captured in a CUDA graph: use folded=False")
    if gradient.layout != torch.strided or gradient.dtype not in FLOATS:
        raise RuntimeError(f"a gradient of group {group_number} {Host.objection(gradient)}")
    if gradient.requires_grad:
        raise RuntimeError("folded mode frees each gradient, so backward cannot create_graph")
    state, beta1 = optimizer.state[parameter], float(group["beta1"])
    keep, gain = _native.accumulation(beta1)
    if PENDING in state:
        check_beta1(state[PENDING], beta1)
    else:
        refuse_ranks()
        momentum, wanted = (
            state.get("momentum"),
            (parameter.device, momentum_dtype(parameter, group)),
        )
        if momentum is None or (momentum.device, momentum.dtype) != wanted:
            _native.check_options("folded", group)
            Host(optimizer).prepare_state(parameter, group_number)
        if "scales" in state or not has_shape(state, parameter):
            raise RuntimeError(f"a momentum of group {group_number} does not fit its parameter")
        state["momentum"].mul_(keep)
        state[PENDING] = beta1
    state["momentum"].add_(gradient, alpha=gain)
    parameter.grad = None


def check_beta1(applied: float, beta1: float) -> None:
    if applied != beta1:
        raise RuntimeError(
            f"beta1 is {beta1}, but backward has already folded a gradient in with {applied}: "
            "in folded mode, change it just after a step"
        )


def finish_folding(optimizer: Optimizer) -> None:
    """Checks what has been folded, and folds any gradient that was set without backward."""
    if hasattr(optimizer, "found_inf"):
        raise RuntimeError(
            "folded mode cannot undo a loss scale, and its momentum now holds scaled gradients: "
            "call remove_hooks(), and make a new optimiser with folded=False or no GradScaler"
        )
    unfolded = []
    for number, group in enumerate(optimizer.param_groups):
        beta1 = float(group["beta1"])
        for parameter in group["params"]:
            applied = optimizer.state.get(parameter, {}).get(PENDING)
            if applied is not None:
                check_beta1(applied, beta1)
            if parameter.grad is None:
                continue
            if applied is not None:
                raise RuntimeError(
                    f"a gradient of group {number} was set after backward had folded its own in: "
                    "use folded=False to change gradients, or with DistributedDataParallel"
                )
            unfolded.append((number, parameter))
    for number, parameter in unfolded:
        # It may be listed twice.
        if parameter.grad is not None:
            fold(optimizer, number, parameter)
