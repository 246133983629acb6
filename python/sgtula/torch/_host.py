"""What the native step asks of PyTorch."""

import ctypes
import os
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, distributed

from .. import _native

HALVES = (torch.bfloat16, torch.float16)
FLOATS = (torch.float32, torch.float64, *HALVES)


def openmp_entry() -> int:
    """The address of the call that starts PyTorch's OpenMP threads, or 0 if it has none."""
    entry = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return ctypes.cast(entry, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


class Host:
    exchange_api = getattr(Tensor, "__dlpack_c_exchange_api__", None)
    to_dlpack = staticmethod(torch.to_dlpack)  # type: ignore[attr-defined]
    plain_types = (Tensor, torch.nn.Parameter)
    threads = staticmethod(torch.get_num_threads)
    openmp = openmp_entry()
    wait = staticmethod(torch.cuda.synchronize)
    # These two must be C functions, in which Python raises no KeyboardInterrupt.
    copy_into = staticmethod(Tensor.copy_)
    increment_versions = staticmethod(torch._C._increment_version)

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self.optimizer = optimizer

    @staticmethod
    def stream(device: int) -> int:
        # The public call makes a Stream object, which takes as long as the rest of a small step.
        return torch._C._cuda_getCurrentRawStream(device)

    @staticmethod
    def is_wrapper(tensor: Tensor) -> bool:
        return type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__

    @staticmethod
    def objection(tensor: Tensor) -> str:
        """Why the kernels cannot use a tensor."""
        if tensor.is_nested:
            return "is a nested tensor, and only ordinary ones are supported"
        if tensor.layout != torch.strided:
            return f"is {tensor.layout}, and must be dense: give an Embedding sparse=False"
        if tensor.dtype not in FLOATS:
            return f"must be float32, float64, bfloat16 or float16, not {tensor.dtype}"
        if tensor.is_cuda and not _native.HAS_CUDA:
            return f"is on {tensor.device}, but sgtula was built without the feature cuda"
        if not (tensor.is_cpu or tensor.is_cuda and torch.version.hip is None):
            return f"must be on the CPU or an NVIDIA GPU, not on {tensor.device}"
        return f"is a {type(tensor).__name__} with no memory of its own, which is not supported"

    @staticmethod
    def copy_like(tensor: Tensor, model: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """A copy without gaps, on the model's device and in its order."""
        return torch.empty_like(model, dtype=dtype or tensor.dtype).copy_(tensor.detach())

    # State that was made in inference mode could not be changed outside it.
    @torch.inference_mode(False)
    def prepare_state(self, parameter: Tensor, group_number: int) -> None:
        """Makes the state, or has it follow a parameter that was moved or converted."""
        group, state = self.optimizer.param_groups[group_number], self.optimizer.state[parameter]
        if not has_shape(state, parameter):
            return
        if "momentum_format" in group:
            self.prepare_momentum(state, parameter, momentum_dtype(parameter, group))
        if group["master_weights"] and parameter.dtype in HALVES:
            master, model = state.get("master", parameter), state.get("momentum", parameter)
            state["master"] = self.copy_like(master, model, torch.float32)
        else:
            state.pop("master", None)

    def prepare_momentum(
        self, state: dict[str, Any], parameter: Tensor, dtype: torch.dtype
    ) -> None:
        if "momentum" not in state:
            state.update(momentum=torch.zeros_like(parameter, dtype=dtype), beta1_product=1.0)
            if dtype == torch.uint8:
                blocks = -(-parameter.numel() // _native.BLOCK_LENGTH)
                state["scales"] = parameter.new_zeros(blocks, dtype=torch.float32)
                # Each block in memory has its own scale, and a file may not keep that order.
                state["strides"] = state["momentum"].stride()
        elif "scales" in state and "strides" in state:
            codes = state["momentum"]
            room = codes.new_empty_strided(codes.shape, state["strides"], device=parameter.device)
            state.update(momentum=room.copy_(codes), scales=state["scales"].to(parameter.device))
        elif torch.uint8 not in (dtype, state["momentum"].dtype):
            state["momentum"] = self.copy_like(state["momentum"], parameter, dtype)


if hasattr(os, "register_at_fork"):
    # GNU's OpenMP would wait for ever for its parent's threads.
    os.register_at_fork(after_in_child=lambda: setattr(Host, "openmp", 0))


def momentum_dtype(parameter: Tensor, group: dict[str, Any]) -> torch.dtype:
    full = torch.float64 if parameter.dtype == torch.float64 else torch.float32
    return {"bfloat16": torch.bfloat16, "8bit": torch.uint8}.get(group["momentum_format"], full)


def has_shape(state: dict[str, Any], parameter: Tensor) -> bool:
    return all(
        state.get(name, parameter).shape == parameter.shape for name in ("momentum", "master")
    )


def is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def has_other_ranks() -> bool:
    is_running = distributed.is_available() and distributed.is_initialized()
    return is_running and distributed.get_world_size() > 1


class LossScale:
    """What a GradScaler found. It has no scale if the user has already unscaled the gradients."""

    def __init__(self, overflowed: Tensor, scale: Tensor | None) -> None:
        self.overflowed, self.scale = overflowed, scale
        self.lent: list[tuple[Tensor, Tensor | None]] = []

    def bring_in_range(self, groups: list[dict[str, Any]]) -> None:
        """Divides the gradients by the part of the scale that the kernels cannot undo. Their own
        factor, `gradient_scale / scale`, must be from 1e-20 to 1e12."""
        if self.scale is None:
            return
        factors = [float(group.get("gradient_scale", 1)) for group in groups]
        kept = self.scale.clamp(min(1, max(factors) * 2**-38), max(1, min(factors) * 2**65))
        excess, self.scale = self.scale / kept, kept
        # A GPU could not say without a wait.
        if excess.is_cpu and excess == 1:
            return
        alike = defaultdict(list)
        for gradient in dict.fromkeys(one.grad for group in groups for one in group["params"]):
            if gradient is not None and gradient.layout == torch.strided:
                alike[gradient.device, gradient.dtype].append(gradient)
        with torch.no_grad():
            for (device, _), gradients in alike.items():
                # A copy to the CPU must wait, or it could be read too soon.
                divisor = excess.to(device, non_blocking=device.type != "cpu")
                torch._foreach_div_(gradients, divisor.reshape(()))

    @staticmethod
    def device(index: int) -> torch.device:
        return torch.device("cuda", index)

    def on_host(self) -> float | None:
        """The scale, unless the step must be skipped. This waits for a GPU."""
        if self.overflowed:
            return None
        return 1.0 if self.scale is None else float(self.scale)

    def on_device(self, index: int, gradient_scale: float) -> tuple[Tensor, Tensor | None]:
        """The flag that skips the step, and the factor on the gradients."""
        device, factor = self.device(index), None
        if self.scale is not None:
            factor = gradient_scale / self.scale.to(device, torch.float64, non_blocking=True)
        self.lent.append((self.overflowed.to(device, non_blocking=True), factor))
        return self.lent[-1]
