"""`sgtula eval`, `generate` and checkpoints, beside PyTorch and safetensors on the same weights."""

import argparse
import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from tokenizers import Tokenizer
from torch.nn.functional import linear

import model
from harness import Contender, peer, race, ratio, row, table
from process import sgtula
from training import RUNS, Run, tokenizer_for
from training_peer import read, rotary_table

ROUNDS = 3
SHAPE = "depth, width, context, vocabulary, batch"
Cells = list[object]


class Trained:
    """A run of the command with a few steps, since speed does not depend on the weights."""

    def __init__(self, run: Run, text: Path, directory: Path) -> None:
        self.run, self.directory, self.text = run, directory / "run", directory / "start.txt"
        self.model = self.directory / "model.safetensors"
        self.text.write_text(text.read_text()[: 10**6])
        self.tokenizer = tokenizer_for(run, text, directory)
        self.train(run, "--out", self.directory)
        self.shape, self.weights = read(self.model)
        self.weights["lm_head.weight"] = self.weights["lm_head.weight"][: run.vocabulary]

    def train(self, run: Run, *flags: object) -> float:
        flags = *run.flags(), "--tokenizer", self.tokenizer, *flags
        return sgtula("train", self.text, *flags).seconds


def evaluation(trained: Trained) -> Cells:
    run = trained.run
    tokens = 2 * run.steps * run.batch_tokens

    def mine(_seconds: float) -> float:
        flags = f"--validation-tokens={tokens}", "--json"
        ended = sgtula("eval", trained.model, trained.text, *flags)
        return float(ended.seconds / ended.summary()["val_tokens"])

    loss = torch.compile(model.loss, dynamic=False)
    batch = torch.randint(run.vocabulary, (run.batch_tokens // run.context, run.context + 1))
    inputs = batch[:, :-1], batch[:, 1:], rotary_table(trained.shape, run.context)
    theirs = peer(lambda: loss(trained.weights, *inputs), run.batch_tokens)
    times = race({"ours": mine, "compiled": theirs}, ROUNDS, seconds=0.5)
    return [*rates(times), ratio(times["compiled"], times["ours"])]


def generation(trained: Trained) -> Cells:
    """The peer does less than any decoder: only a token's products with the matrices."""

    def mine(_seconds: float) -> float:
        flags = f"--tokens={300 if trained.run.context > 300 else 4000}", "--json"
        return float(1 / sgtula("generate", trained.model, *flags).summary()["tokens_per_second"])

    matrices = [w for name, w in trained.weights.items() if ".c_" in name or "lm_head" in name]
    operands = [(torch.randn(1, matrix.shape[1]), matrix) for matrix in matrices]
    together = torch.cat([matrix.flatten() for matrix in matrices])
    products = peer(lambda: [linear(*pair) for pair in operands])
    times = race({"ours": mine, "products": products, "read": peer(together.sum)}, ROUNDS, 0.5)
    share = f"{times['read'] / times['ours']:.0%}"
    return [*rates(times), ratio(times["products"], times["ours"]), share]


def checkpoints(trained: Trained) -> Cells:
    """Ours are checksummed and checked for NaN. Each save follows a step, and a trial of the weights."""
    saves, checkpoint = 2, trained.directory / "checkpoint.safetensors"
    tensors, copy = read(checkpoint)[1], trained.directory / "copy.safetensors"

    def my_save(_seconds: float) -> float:
        run = replace(trained.run, steps=saves, context=8, batch_tokens=8)
        with tempfile.TemporaryDirectory() as often, tempfile.TemporaryDirectory() as never:
            with_saves = trained.train(run, "--checkpoint-every=1", "--out", often)
            return (with_saves - trained.train(run, "--checkpoint-every=0", "--out", never)) / saves

    def their_save() -> None:
        safetensors.torch.save_file(tensors, copy)
        with copy.open("rb") as file:
            os.fsync(file.fileno())

    def their_load() -> None:
        read(trained.model)
        if trained.tokenizer != "bytes":
            Tokenizer.from_file(str(trained.tokenizer)).compile()

    contenders: dict[str, Contender] = {
        "save": my_save,
        "their save": peer(their_save),
        "load": lambda _: sgtula("generate", trained.model, "--tokens=0").seconds,
        "their load": peer(their_load),
    }
    times = race(contenders, ROUNDS, seconds=0.01)
    return [checkpoint.stat().st_size / 1e6, *(1e3 * seconds for seconds in times.values())]


def rates(times: dict[str, float]) -> list[str]:
    return [f"{1 / seconds:,.0f}" for seconds in times.values()]


PARTS: dict[str, tuple[Callable[[Trained], Cells], str, list[str]]] = {
    "eval": (
        evaluation,
        "Evaluation, tokens a second",
        ["sgtula, whole process", "PyTorch, compiled", "ratio"],
    ),
    "generate": (
        generation,
        "Generation, tokens a second",
        ["sgtula", "PyTorch's products alone", "summing the weights", "ratio", "share"],
    ),
    "checkpoints": (
        checkpoints,
        "Saving a checkpoint, and loading a model, ms",
        ["MB", "save", "safetensors", "load, whole process", "safetensors, tokenizers"],
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="enough English to learn 32768 tokens from")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options: Any = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, torch.no_grad():
        models = [
            Trained(run, options.text, Path(tempfile.mkdtemp(dir=directory)))
            for run in RUNS.values()
        ]
        for measure, title, columns in map(PARTS.__getitem__, options.only):
            table(title, SHAPE, *columns)
            for trained in models:
                row(trained.run, *measure(trained))


if __name__ == "__main__":
    main()
