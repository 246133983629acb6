"""Trains our model under torch.compile on a GPU, as nanochat does, and prints its speed as JSON.

Compute is in bf16, and weights are f32 under fused AdamW. Compiling runs nothing, so with --wait it
can go on while other work has the GPU.
"""

import argparse
import gc
import json
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

# As nanochat does. It keeps the reserved memory close to the allocated.
os.environ.setdefault("PYTORCH_ALLOC_CONF", "expandable_segments:True")

import torch
from torch import Tensor
from torch.autograd import DeviceType
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from torch.profiler import ProfilerActivity, profile

import model
from training import Run

# Fastest first, on Hopper.
ATTENTIONS = {"cudnn": SDPBackend.CUDNN_ATTENTION, "flash": SDPBackend.FLASH_ATTENTION}
# The first match counts. Triton's kernels are named after their neighbours, such as attention.
KERNEL_GROUPS = {
    "^triton_": "rest",
    "cudnn|sdpa|flash|fmha": "attention",
    "nvjet|gemm|gemv|cutlass|cublas|::mm": "GEMM",
    "adam|multi_tensor_apply": "optimiser",
    "": "rest",
}
LISTED_KERNELS = 25


def random_weights(run: Run, table_type: torch.dtype) -> model.Weights:
    """No matrix starts at zero, since a GPU multiplies zeros faster."""
    width, table = run.width, (run.vocabulary, run.width)
    shapes = {"lm_head": table, "smear_gate": (1, 24)}
    tables = ["transformer.wte"]
    for layer in range(run.depth):
        block = f"transformer.h.{layer}"
        shapes |= {f"{block}.attn.c_{name}": (width, width) for name in ["q", "k", "v", "proj"]}
        shapes[f"{block}.mlp.c_fc"] = 4 * width, width
        shapes[f"{block}.mlp.c_proj"] = width, 4 * width
        if (run.depth - layer) % 2:
            shapes[f"{block}.attn.ve_gate"] = width // run.head_dim, 12
            tables.append(f"value_embeds.{layer}")
    weights = {f"{name}.weight": torch.randn(table, dtype=table_type) for name in tables}
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = torch.empty(shape).normal_(std=0.5 * shape[1] ** -0.5)
    weights["resid_lambdas"] = torch.linspace(1.15, 1.05, run.depth)
    weights["x0_lambdas"] = torch.linspace(0.2, 0.05, run.depth)
    weights |= {f"{name}_lambda": torch.full((1,), 0.2) for name in ["smear", "backout"]}
    return {name: weight.requires_grad_() for name, weight in weights.items()}


def first_working_attention(run: Run, names: list[str], device: str) -> str:
    shape = 1, run.context, run.width // run.head_dim, run.head_dim
    x = torch.randn(shape, dtype=torch.bfloat16, device=device, requires_grad=True).transpose(1, 2)
    for name in names:
        try:
            with sdpa_kernel(ATTENTIONS[name]):
                scaled_dot_product_attention(x, x, x, is_causal=True).sum().backward()
            return name
        except RuntimeError as error:
            print(f"{name} attention does not run: {error}", file=sys.stderr)
    raise SystemExit("no fused attention runs here")


class NotRun(Exception):
    """Ends the call that was made only to compile."""


class Peer:
    def __init__(self, run: Run, sequences: int, device: str, table_type: torch.dtype) -> None:
        self.run, self.sequences, self.table_type = run, sequences, table_type
        self.device, self.passes = (
            torch.device(device),
            run.batch_tokens // run.context // sequences,
        )
        self.rotary = model.rotary_table(run.context, run.head_dim).to(device, torch.bfloat16)
        zipf = (1 / torch.arange(1, run.vocabulary + 1, dtype=torch.float64)).cumsum(0)
        self.token_bounds = (zipf / zipf[-1])[:-1].to(device, torch.float32)
        self.weights: model.Weights = {}
        self.loss = torch.compile(model.loss, backend=self.inductor, dynamic=False, fullgraph=True)

    def inductor(self, graph: torch.fx.GraphModule, examples: list[Tensor]) -> Callable[..., Any]:
        """torch.compile's default backend, whose result does not run until there are weights."""
        with torch._functorch.config.patch(force_non_lazy_backward_lowering=True):
            compiled = torch._dynamo.lookup_backend("inductor")(graph, examples)

        def call(*inputs: Tensor) -> Any:
            if not self.weights:
                raise NotRun
            return compiled(*inputs)

        return call

    def new_weights(self) -> model.Weights:
        with self.device:
            return random_weights(self.run, self.table_type)

    def micro_batch_loss(self, weights: model.Weights) -> Tensor:
        draws = torch.rand(2, self.sequences, self.run.context, device=self.device)
        tokens, targets = (torch.bucketize(part, self.token_bounds) for part in draws)
        return self.loss(weights, tokens, targets, self.rotary)

    def compile(self) -> None:
        """Leaves next to nothing on the device."""
        with suppress(NotRun):
            self.micro_batch_loss(self.new_weights())
        gc.collect()
        torch.cuda.empty_cache()

    def step(self, optimiser: torch.optim.Optimizer, passes: int) -> tuple[float, float]:
        """Its seconds, and its last loss, reading which waits for the device."""
        start = time.perf_counter()
        for _ in range(passes):
            loss = self.micro_batch_loss(self.weights)
            torch.autograd.backward(loss / passes)
        optimiser.step()
        optimiser.zero_grad()
        value = loss.item()
        return time.perf_counter() - start, value

    def measure(self, profiled: bool) -> dict[str, Any]:
        self.weights = self.new_weights()
        optimiser = torch.optim.AdamW(self.weights.values(), lr=1e-4, fused=True)
        on_gpu = self.device.type == "cuda"
        # The first step tunes kernels, on copies of their tensors that are no part of the peak.
        self.step(optimiser, 1)
        if on_gpu:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        self.step(optimiser, min(2, self.passes))
        steps = [self.step(optimiser, self.passes) for _ in range(self.run.steps)]
        seconds = [duration for duration, _ in steps]
        report: dict[str, Any] = {
            "tokens_per_second": self.run.batch_tokens / statistics.median(seconds),
            "step_seconds": seconds,
            "loss": steps[-1][1],
            "parameters": sum(weight.numel() for weight in self.weights.values()),
        }
        if on_gpu:
            free, total = torch.cuda.mem_get_info()
            report["peak_allocated_bytes"] = torch.cuda.max_memory_allocated()
            report["peak_reserved_bytes"] = torch.cuda.max_memory_reserved()
            # With the context and the libraries, but also with any other process on the device.
            report["device_used_bytes"] = total - free
        if profiled:
            try:
                report["profile"] = kernel_table(lambda: self.step(optimiser, self.passes), on_gpu)
            # The figures above are worth having without it.
            except Exception as error:  # noqa: BLE001
                report["profile"] = f"The profiler failed: {error!r}"
        return report


def kernel_table(step: Callable[[], object], on_gpu: bool) -> str:
    """Where one step's time goes, in Markdown."""
    with profile(activities=[ProfilerActivity.CUDA if on_gpu else ProfilerActivity.CPU]) as trace:
        step()
    kernels = []
    for event in trace.key_averages():
        if event.is_user_annotation or (on_gpu and event.device_type != DeviceType.CUDA):
            continue
        spent = event.self_device_time_total if on_gpu else event.self_cpu_time_total
        group = next(g for mark, g in KERNEL_GROUPS.items() if re.search(mark, event.key.lower()))
        kernels.append((spent / 1e3, event.count, group, event.key[:90].replace("|", "/")))
    total = sum(kernel[0] for kernel in kernels)
    groups = []
    for group in dict.fromkeys(KERNEL_GROUPS.values()):
        members = [kernel for kernel in kernels if kernel[2] == group]
        groups.append((sum(m[0] for m in members), sum(m[1] for m in members), group, "**all**"))
    rows = sorted(groups, reverse=True) + sorted(kernels, reverse=True)[:LISTED_KERNELS]
    lines = ["| ms a step | share | calls | group | kernel |", "|---|---|---|---|---|"]
    lines += [f"| {ms:.1f} | {ms / total:.1%} | {n} | {g} | {name} |" for ms, n, g, name in rows]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("depth", type=int)
    parser.add_argument("sequences", type=int, help="in a micro-batch")
    parser.add_argument("--batch-tokens", type=int, default=1 << 18)
    parser.add_argument("--steps", type=int, default=3, help="timed, after two short ones")
    parser.add_argument("--width", type=int, help="by default 64 a layer, in whole heads")
    parser.add_argument("--head-dim", type=int, default=128)
    parser.add_argument("--context", type=int, default=2048)
    parser.add_argument("--vocabulary", type=int, default=65536)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--attention", choices=ATTENTIONS, help="by default the first that runs")
    parser.add_argument("--bf16-tables", action="store_true", help="as nanochat, with no f32 copy")
    parser.add_argument("--profile", action="store_true", help="add a table of kernels")
    parser.add_argument(
        "--wait",
        action="store_true",
        help="once compiled, print `ready` and wait for a line; then exit only when input ends",
    )
    options = parser.parse_args()
    width = options.width or -(-64 * options.depth // options.head_dim) * options.head_dim
    sizes = options.head_dim, options.context, options.batch_tokens, options.steps
    run = Run(options.vocabulary, options.depth, width, *sizes)
    if run.batch_tokens % (options.sequences * run.context):
        parser.error("the batch is not a whole number of micro-batches")

    torch.manual_seed(0)
    start = time.perf_counter()
    choices = [options.attention] if options.attention else list(ATTENTIONS)
    attention = first_working_attention(run, choices, options.device)
    table_type = torch.bfloat16 if options.bf16_tables else torch.float32
    peer = Peer(run, options.sequences, options.device, table_type)
    report = {"torch": torch.__version__, "depth": run.depth, "sequences": options.sequences}
    report |= {"batch_tokens": run.batch_tokens, "attention": attention}
    with sdpa_kernel(ATTENTIONS[attention]):
        peer.compile()
        report["compile_seconds"] = round(time.perf_counter() - start, 1)
        if options.wait:
            print("ready", flush=True)
            if not sys.stdin.readline():
                return
        try:
            report |= peer.measure(options.profile)
        except RuntimeError as error:
            # Not every library reports it as torch.OutOfMemoryError.
            if not re.search("out of memory|ALLOC", str(error)):
                raise
            report["out_of_memory"] = str(error).splitlines()[0]
    print(report.get("profile", ""), file=sys.stderr, flush=True)
    print(json.dumps(report), flush=True)
    if options.wait:
        sys.stdin.read()


if __name__ == "__main__":
    main()
