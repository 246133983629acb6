"""Tokens per second and peak memory of `sgtula train`, beside the same model in PyTorch.

Every contender has a process of its own. This one stays small and never imports PyTorch, because a
child's peak memory starts from its parent's.
"""

import argparse
import os
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from harness import MI, Contender, race, ratio, row, table
from process import RSS_UNIT, Process, sgtula

PEER = [sys.executable, str(Path(__file__).with_name("training_peer.py"))]
BYTES = 256


@dataclass
class Run:
    vocabulary: int
    depth: int
    width: int
    head_dim: int
    context: int
    batch_tokens: int
    steps: int

    def __str__(self) -> str:
        return f"{self.depth}, {self.width}, {self.context}, {self.vocabulary}, {self.batch_tokens}"

    def flags(self) -> list[str]:
        """For a run that does little but its steps."""
        sizes = asdict(self)
        del sizes["vocabulary"]
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in sizes.items()]
        return [*flags, f"--validation-tokens={self.context}", "--sample-tokens=0", "--json"]

    def flops_per_token(self) -> int:
        """Of the products, forward and backward, with causal attention as half of full."""
        layer = 12 * self.width + self.context
        return 6 * self.width * (self.depth * layer + self.vocabulary)


RUNS = {
    "small": Run(BYTES, depth=2, width=128, head_dim=64, context=128, batch_tokens=2048, steps=60),
    "large": Run(32768, depth=6, width=384, head_dim=128, context=512, batch_tokens=2048, steps=3),
    # Nothing was tuned on this one.
    "held-out": Run(
        8256, depth=3, width=280, head_dim=56, context=1400, batch_tokens=2800, steps=4
    ),
}


class Ours:
    """Each call is a whole run of the command, which returns its seconds per step."""

    def __init__(self, run: Run, *arguments: object) -> None:
        self.run, self.arguments, self.peak = run, arguments, 0

    def train(self, directory: Path) -> float:
        ended = sgtula("train", *self.arguments, *self.run.flags(), "--out", directory)
        self.peak = max(self.peak, ended.peak)
        return float(self.run.batch_tokens / ended.summary()["tokens_per_second"])

    def __call__(self, _seconds: float) -> float:
        with tempfile.TemporaryDirectory() as directory:
            return self.train(Path(directory))


def tokenizer_for(run: Run, text: Path, directory: Path) -> object:
    if run.vocabulary == BYTES:
        return "bytes"
    path = directory / "tokenizer.json"
    sgtula("tokenizer", text, "--vocabulary", run.vocabulary, "--out", path)
    return path


def compare(run: Run, options: argparse.Namespace, directory: Path) -> list[object]:
    """Prints a row for each contender, and returns the ratios of ours to compiled PyTorch."""
    threads = f"--threads={options.threads}"
    arguments = options.text, threads, "--tokenizer", tokenizer_for(run, options.text, directory)
    ours = {"ours": Ours(run, *arguments)}
    ours["ours"].train(directory / "run")
    peer = *PEER, threads, "train", directory / "run" / "model.safetensors", run.batch_tokens
    # This one fills the compiler's cache, so that compiling does not count toward the peak.
    Process(*peer, "--compile").finish()
    peers = {"compiled": Process(*peer, "--compile")}
    if options.all:
        ours["ours, not folded"] = Ours(run, *arguments, "--no-fold")
        peers["eager"] = Process(*peer)
    gemm = Process(*PEER, threads, "gemm")
    # An answer shows that a process is ready, and has stopped competing for the cores.
    for process in [gemm, *peers.values()]:
        process.ask(1e-3)

    contenders: dict[str, Contender] = {"gemm": lambda _: gemm.ask(0.5), **ours}
    times = race(contenders | {name: peers[name].ask for name in peers}, options.rounds, seconds=2)
    gemm.finish()
    peak_flops = 1 / times.pop("gemm")
    memory = {name: (contender.peak, contender.peak) for name, contender in ours.items()}
    for name, process in peers.items():
        ended = process.finish()
        memory[name] = ended.peak, ended.peak - int(ended.output) * RSS_UNIT
    for name, seconds in times.items():
        speed = run.batch_tokens / seconds
        flops = speed * run.flops_per_token()
        share = f"{flops / peak_flops:.0%} of {peak_flops / 1e9:.0f}"
        row(run, name, f"{speed:,.0f}", flops / 1e9, share, *(size // MI for size in memory[name]))
    shares = (f"{memory['ours'][0] / size:.0%}" for size in memory["compiled"])
    return [run, ratio(times["compiled"], times["ours"]), *shares]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="enough English to learn 32768 tokens from")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--shapes", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--all", action="store_true", help="add eager PyTorch and --no-fold")
    options = parser.parse_args()
    print(Process(*PEER, "check").finish().output, end="")

    shape = "depth, width, context, vocabulary, batch"
    speeds = "tokens/s", "GFLOP/s", "of the GEMM peak"
    title = f"Training on {options.threads} threads"
    table(title, shape, "contender", *speeds, "peak MiB", "less imports")
    ratios = []
    for name in options.shapes:
        with tempfile.TemporaryDirectory() as directory:
            ratios.append(compare(RUNS[name], options, Path(directory)))
    table("Ours against compiled PyTorch", shape, "speed", "memory", "memory, less its imports")
    for cells in ratios:
        row(*cells)


if __name__ == "__main__":
    main()
