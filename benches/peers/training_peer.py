"""PyTorch's side of training.py. For each line of input, it works for about that many seconds."""

import argparse
import importlib
import json
import resource
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

import model
from harness import ROOT, peer

GEMM_SIDE = 2048


def read(path: Path) -> tuple[Any, model.Weights]:
    """A file's shape, and copies of its tensors, so that the file does not stay in memory."""
    with safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
        return json.loads(file.metadata()["config"]), tensors


def rotary_table(shape: Any, length: int) -> torch.Tensor:
    return model.rotary_table(length, shape["n_embd"] // shape["n_head"])


def check() -> None:
    """Holds the peer to the vectors that our own model is held to."""
    shape, vectors = read(ROOT / "tests/vectors/gpt-full.safetensors")
    names = [name.removeprefix("weight.") for name in vectors if name.startswith("weight.")]
    weights = {name: vectors[f"weight.{name}"].requires_grad_() for name in names}
    inputs, targets = vectors["inputs"].long(), vectors["targets"].long()
    loss = model.loss(weights, inputs, targets, rotary_table(shape, inputs.shape[1]))
    torch.autograd.backward(loss)
    found = {"loss": loss.reshape_as(vectors["loss"])}
    found |= {f"grad.{name}": weight.grad for name, weight in weights.items()}
    torch.testing.assert_close(found, {name: vectors[name] for name in found}, rtol=1e-4, atol=1e-5)
    print(f"PyTorch {torch.__version__} gives the model's loss and gradients")


def training_step(path: Path, batch_tokens: int, compiled: bool) -> Callable[[], None]:
    """Every group gets fused AdamW, which is PyTorch's fastest optimiser."""
    shape, weights = read(path)
    vocabulary, context = shape["vocab_size"], shape["sequence_len"]
    weights["lm_head.weight"] = weights["lm_head.weight"][:vocabulary]
    parameters = [weight.requires_grad_() for weight in weights.values()]
    optimiser = torch.optim.AdamW(parameters, lr=1e-4, fused=True)
    loss = torch.compile(model.loss, dynamic=False) if compiled else model.loss
    rotary = rotary_table(shape, context)

    def step() -> None:
        batch = torch.randint(vocabulary, (batch_tokens // context, context + 1))
        torch.autograd.backward(loss(weights, batch[:, :-1], batch[:, 1:], rotary))
        optimiser.step()
        optimiser.zero_grad()

    return step


def serve(call: Callable[[], object], units_per_call: int = 1) -> None:
    """Answers with the seconds per unit."""
    call()
    contender = peer(call, units_per_call)
    for line in sys.stdin:
        print(contender(float(line)), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    tasks = parser.add_subparsers(dest="task", required=True)
    tasks.add_parser("check")
    tasks.add_parser("gemm", help="seconds per floating-point operation of a large product")
    train = tasks.add_parser("train", help="seconds per step, and last the imports' ru_maxrss")
    train.add_argument("weights", type=Path)
    train.add_argument("batch_tokens", type=int)
    train.add_argument("--compile", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    if options.task == "check":
        check()
    elif options.task == "gemm":
        left, right, product = torch.randn(3, GEMM_SIDE, GEMM_SIDE)
        serve(lambda: torch.mm(left, right, out=product), 2 * GEMM_SIDE**3)
    else:
        # PyTorch would import these later, and they are not the model's memory either.
        for module in ["torch._dynamo", "torch._inductor.compile_fx"]:
            importlib.import_module(module)
        imports = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        serve(training_step(options.weights, options.batch_tokens, options.compile))
        print(imports)


if __name__ == "__main__":
    main()
