"""Tokens per second and device memory of `sgtula train`, beside torch.compile, and both profiles."""

import json
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property, partial

from harness import MI, ROOT
from training import Run

from . import zipf
from .checker import (
    Checker,
    Child,
    Failed,
    Row,
    Skipped,
    attempt,
    json_lines,
    last_json,
    training_setup,
)

COMPILED_END, END = 240, 330
SPEED_TARGET, MEMORY_TARGET = 1.3, 0.7
# Dense bf16 on an H100 or H200 (SXM), by NVIDIA's data sheets.
PEAK_FLOPS = 989e12
UNTIMED_STEPS = 1


@dataclass
class Load:
    preset: str
    # Its steps are the timed ones.
    run: Run
    # The first micro-batch that PyTorch has the memory for is used by both.
    sequences: list[int]

    def flags(self, *left_out: str) -> list[str]:
        sizes = {name: size for name, size in asdict(self.run).items() if name not in left_out}
        return [f"--{name.replace('_', '-')}={size}" for name, size in sizes.items()]


# The paper's batches are larger, and a step of them would take up to 10 s.
paper = partial(Run, vocabulary=65536, head_dim=128, context=2048, batch_tokens=1 << 18)
LOADS = [
    Load("d12-theopoula-i", paper(depth=12, width=768, steps=5), [32]),
    Load("d24-theopoula", paper(depth=24, width=1536, steps=3), [16, 8]),
]
REHEARSED = Load("d12-theopoula-i", Run(512, 1, 64, 64, context=16, batch_tokens=64, steps=1), [2])


@dataclass
class Measured:
    sequences: int
    tokens_per_second: float
    mebibytes: int


class Contest:
    """PyTorch compiles from the moment that this is made, a process for each micro-batch."""

    def __init__(self, checker: Checker) -> None:
        self.checker, self.loads = checker, [REHEARSED] if checker.rehearsal else LOADS
        self.peers: dict[tuple[int, int], Child] = {}
        self.theirs: dict[int, Measured] = {}
        self.profiles = checker.out / "profile.md"
        self.profiles.write_text("# Where training's time goes\n")
        with suppress(Skipped):
            checker.require_peer("torch", "PyTorch")
            for load in self.loads:
                for sequences in load.sequences:
                    self.peers[load.run.depth, sequences] = self.start_peer(load, sequences)

    def start_peer(self, load: Load, sequences: int) -> Child:
        command = [sys.executable, ROOT / "benches/peers/gpu_training_peer.py", load.run.depth]
        command += [sequences, *load.flags("depth"), "--wait", "--profile"]
        command += ["--device=cpu"] if self.checker.rehearsal else []
        # Cores must be left for whatever is being timed meanwhile.
        return self.checker.spawn(command, END, TORCHINDUCTOR_COMPILE_THREADS="5")

    def rows(self) -> Iterator[Row]:
        # The profiles fill the wait. At the smaller micro-batch they fit beside the compilers.
        for load in self.loads:
            yield from attempt(f"depth {load.run.depth}: profile", partial(self.profile, load))
        for load in self.loads:
            yield from attempt(f"depth {load.run.depth}: PyTorch", partial(self.peer, load))
            yield from attempt(f"depth {load.run.depth}: ours", partial(self.ours, load))

    def keep_profile(self, who: str, load: Load, sequences: int, table: str) -> None:
        with self.profiles.open("a", encoding="utf-8") as file:
            file.write(f"\n## {who}, depth {load.run.depth}, {sequences} sequences\n\n{table}\n")

    def profile(self, load: Load, name: str) -> list[Row]:
        if self.checker.rehearsal:
            raise Skipped("the paper's context and vocabulary are too large to emulate")
        sequences = load.sequences[-1]
        command = [self.checker.binaries / "profile", load.run.depth, sequences]
        self.keep_profile("Ours", load, sequences, self.checker.run(command, COMPILED_END))
        return [Row(name, f"in {self.profiles.name}", "pass")]

    def peer(self, load: Load, name: str) -> list[Row]:
        self.checker.require_peer("torch", "PyTorch")
        peers = {sequences: self.peers[load.run.depth, sequences] for sequences in load.sequences}
        rows = []
        try:
            # One that is still compiling holds a copy of the weights.
            for peer in peers.values():
                peer.wait_until(partial(is_ready, peer), COMPILED_END)
            for sequences, peer in peers.items():
                peer.tell("go")
                peer.wait_until(partial(has_reported, peer), END)
                report, mebibytes = last_json(peer.output()), self.freed_by_stopping(peer)
                if "out_of_memory" in report:
                    rows.append(Row(name, f"{sequences} sequences do not fit", ""))
                    continue
                self.keep_profile("PyTorch", load, sequences, report["profile"])
                found = Measured(sequences, report["tokens_per_second"], mebibytes)
                self.theirs[load.run.depth] = found
                notes = f"{report.get('peak_allocated_bytes', 0) // MI:,} MiB in tensors; "
                notes += f"{report['torch']}, {report['attention']} attention"
                return [*rows, self.described(name, load.run, found, notes)]
            raise Failed("no micro-batch fits")
        finally:
            for peer in peers.values():
                peer.stop()

    @cached_property
    def data(self) -> list[object]:
        run = self.loads[0].run
        return zipf.write(self.checker.new_folder(), run.vocabulary, 8 * run.batch_tokens)

    def ours(self, load: Load, name: str) -> list[Row]:
        run, theirs, out = load.run, self.theirs.get(load.run.depth), self.checker.new_folder()
        sequences = theirs.sequences if theirs else load.sequences[0]
        command = [self.checker.binaries / "sgtula", "train", *self.data, "--backend=cuda"]
        command += ["--preset", load.preset, *load.flags("vocabulary", "steps"), "--out", out]
        command += [f"--micro-batch-tokens={sequences * run.context}", "--steps=1000"]
        command += ["--checkpoint-every=0", "--validate-every=0"]
        # It is killed long before it would save, but must not run on if this script dies.
        command += ["--stop-at=50"]

        def steps() -> list[str]:
            metrics = out / "metrics.jsonl"
            return json_lines(metrics.read_text()) if metrics.exists() else []

        child = self.checker.spawn(command, END)
        child.wait_until(lambda: len(steps()) >= UNTIMED_STEPS + run.steps, END)
        timed = [json.loads(line) for line in steps()[UNTIMED_STEPS:]]
        mebibytes = self.freed_by_stopping(child)
        self.checker.log("".join(steps()))
        if any(step["skipped"] for step in timed):
            raise Failed("some gradients were not finite")
        speed = run.batch_tokens / statistics.median(step["seconds"] for step in timed)
        found = Measured(sequences, speed, mebibytes)
        notes = f"loss {timed[-1]['loss']:.2f}; {training_setup(child.output())}"
        rows = [self.described(name, run, found, notes)]
        return rows + (self.compared(f"depth {run.depth}", found, theirs) if theirs else [])

    def described(self, name: str, run: Run, found: Measured, notes: str) -> Row:
        flops = run.flops_per_token()
        result = f"{found.tokens_per_second:,.0f} tokens/s at {found.sequences} sequences; "
        result += f"MFU {found.tokens_per_second * flops / PEAK_FLOPS:.1%} "
        result += f"({flops / 1e9:.3f} GFLOP a token, of {PEAK_FLOPS / 1e12:.0f} TFLOP/s); "
        return self.checker.figure(name, f"{result}{found.mebibytes:,} MiB; {notes}")

    def compared(self, name: str, mine: Measured, theirs: Measured) -> list[Row]:
        ratio = mine.tokens_per_second / theirs.tokens_per_second
        speed = f"{name}: speed against PyTorch", f"{ratio:.2f}x", ratio, SPEED_TARGET, ".2f"
        memory = f"{name}: memory against PyTorch"
        if min(mine.mebibytes, theirs.mebibytes) <= 0:
            return [
                self.checker.speed(*speed),
                Row(memory, "nvidia-smi did not show it", "skipped"),
            ]
        share, target = mine.mebibytes / theirs.mebibytes, f"at most {MEMORY_TARGET:.0%}"
        return [
            self.checker.speed(*speed),
            self.checker.figure(memory, f"{share:.0%}", target, share <= MEMORY_TARGET),
        ]

    def freed_by_stopping(self, child: Child) -> int:
        """The MiB that it held on the device, context and libraries included, or 0 if unknown.

        Neither side gives memory back as it trains, so this is its peak. The driver's figure for one
        process is not available in a container, so the others are paused instead.
        """
        others = [peer for peer in self.peers.values() if peer is not child]
        try:
            for peer in others:
                peer.signal(signal.SIGSTOP)
            during = used_mebibytes()
            child.stop()
            previous, after = None, used_mebibytes()
            for _ in range(10):
                if after == previous and after < during:
                    break
                time.sleep(0.2)
                previous, after = after, used_mebibytes()
            return during - after
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            self.checker.log(f"nvidia-smi failed: {error!r}")
            return 0
        finally:
            child.stop()
            for peer in others:
                peer.signal(signal.SIGCONT)


def is_ready(peer: Child) -> bool:
    return "ready" in peer.output().splitlines()


def has_reported(peer: Child) -> bool:
    return bool(json_lines(peer.output()))


def used_mebibytes() -> int:
    """Summed over the devices, since CUDA may number them differently."""
    command = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(command, timeout=20).split()))
