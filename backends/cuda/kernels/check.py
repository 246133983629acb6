"""Checks what only the compiled kernels can show. It needs NVIDIA's ptxas and cuobjdump, but no GPU.

Usage: check.py PTX
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ARCHITECTURES = ["sm_80", "sm_90"]
# These stream through tensors, and all but the norm write to them.
STREAMING = re.compile(
    r"(theopoula|folded|adamw|langevin|norm)_(f32|bf16|mixed|f64)"
    r"|(?!add_up|finish_loss|gate_|open_gates|muon_s[qh])\w+_wide"
)
# These sum over a block, once.
REDUCING = re.compile(r"(norm|prepare)_\w+")


def sections(text: str, heading: str) -> dict[str, str]:
    """Cuts `text` at each match of `heading`, whose group is a kernel's name."""
    pieces = re.split(heading, text)
    return dict(zip(pieces[1::2], pieces[2::2], strict=True))


def check_source(ptx: str) -> Iterator[str]:
    if re.search(r"^\.(extern|func|visible \.func)", ptx, re.MULTILINE):
        yield "a function was not inlined, or is missing"
    for name, body in sections(ptx, r"\.visible \.entry (\w+)").items():
        # The compiler can copy a barrier into branches, which running on the host cannot show.
        barriers, expected = len(re.findall(r"\bbar(rier)?\.", body)), REDUCING.fullmatch(name)
        if barriers != bool(expected):
            yield f"{name} has {barriers} barriers, not {int(bool(expected))}"
        if re.search(r"\b(add|sub|mul)\.f(32|64)", body):
            yield f"{name} lets the assembler fuse arithmetic, so it may differ from the CPU"


def check_assembled(path: Path, architecture: str, kernels: set[str]) -> Iterator[str]:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        report = output_of("ptxas", "-v", f"-arch={architecture}", "-o", cubin.name, str(path))
        listing = output_of("cuobjdump", "--dump-sass", cubin.name)
    reports = sections(report, r"Compiling entry function '(\w+)'")
    listings = sections(listing, r"Function : (\w+)")
    for name in sorted(kernels):
        stack, stores, loads = map(int, re.findall(r"(\d+) bytes (?:stack f|spill)", reports[name]))
        # One thread runs `prepare`, so its stack costs nothing.
        if stores or loads or (stack and not name.startswith("prepare")):
            yield f"{name} has a stack of {stack} bytes on {architecture}, and spills {stores}"
        accesses = ["LDG"] if name.startswith("norm_") else ["LDG", "STG"]
        for access in accesses if STREAMING.fullmatch(name) else []:
            if not re.search(rf"{access}\.E[\w.]*\.128", listings[name]):
                yield f"{name} has no 128-bit {access} on {architecture}"


def output_of(*command: str) -> str:
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        sys.exit(process.stderr)
    return process.stdout + process.stderr


def main() -> None:
    path = Path(sys.argv[1])
    ptx = path.read_text()
    kernels = set(re.findall(r"\.visible \.entry (\w+)", ptx))
    faults = list(check_source(ptx)) if kernels else ["there is no kernel"]
    for architecture in ARCHITECTURES:
        faults += check_assembled(path, architecture, kernels)
    if faults:
        sys.exit("\n".join(faults))
    print(f"{len(kernels)} kernels are sound on {' and '.join(ARCHITECTURES)}")


if __name__ == "__main__":
    main()
