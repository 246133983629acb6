"""Encoding beside Python's tokenizers and tiktoken, and learning a BPE beside nanochat's rustbpe."""

import argparse
import json
import os
import tempfile
from collections import deque
from functools import partial
from pathlib import Path

import rustbpe
import tiktoken
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from harness import ours, peer, race, ratio, row, table
from process import sgtula

PIECE = 16_000
ENCODED = 5_000_011
VOCABULARY = 32_768
SPECIAL_TOKENS = 9
GPT2_SPLIT = r"""'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"""


def pieces(text: str) -> list[str]:
    return [text[start : start + PIECE] for start in range(0, len(text), PIECE)]


def as_tiktoken(path: Path) -> tiktoken.Encoding:
    """A byte-level BPE, whose file spells each unprintable byte as a character from 256 on."""
    definition = json.loads(path.read_text())
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = (byte for byte in range(256) if byte not in printable)
    spelt = {chr(b): b for b in printable} | {chr(256 + at): b for at, b in enumerate(others)}
    ranks = {bytes(map(spelt.__getitem__, t)): i for t, i in definition["model"]["vocab"].items()}
    first, *_ = definition["pre_tokenizer"].get("pretokenizers", [{}])
    split = first["pattern"]["Regex"] if "pattern" in first else GPT2_SPLIT
    return tiktoken.Encoding(path.name, pat_str=split, mergeable_ranks=ranks, special_tokens={})


def learning(text: Path, learnt: Path) -> None:
    def mine(_seconds: float) -> float:
        flags = f"--vocabulary={VOCABULARY}", "--overwrite", "--out", learnt
        return sgtula("tokenizer", text, *flags).seconds

    whole = text.read_text()
    # The command holds out the last tenth.
    documents = pieces(whole[: len(whole) * 9 // 10])
    merged = VOCABULARY - SPECIAL_TOKENS
    theirs = peer(lambda: rustbpe.Tokenizer().train_from_iterator(iter(documents), merged))
    times = race({"ours": mine, "rustbpe": theirs}, rounds=3, seconds=0.01)
    table(f"Learning a BPE on {os.cpu_count()} threads, seconds", "sgtula", "rustbpe", "ratio")
    row(*times.values(), ratio(times["rustbpe"], times["ours"]))


def encoding(name: str, path: Path, text: Path, is_byte_level: bool) -> None:
    parts, size = pieces(text.read_text()), text.stat().st_size
    encoders = {"tokenizers": Tokenizer.from_file(str(path)).compile().encode}
    if is_byte_level:
        encoders["tiktoken"] = as_tiktoken(path).encode_to_numpy
    peers = {
        n: peer(partial(lambda e: deque(map(e, parts), 0), e), size) for n, e in encoders.items()
    }
    mine = ours("encode", [PIECE], f"--file={path}", f"--file={text}")
    seconds, *theirs = race({"ours": mine, **peers}, rounds=3).values()
    speeds = [f"{1e-6 / each:.0f}" for each in [seconds, *theirs]]
    row(name, *speeds, *[""] * (not is_byte_level), ratio(min(theirs), seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="enough English to learn 32768 tokens from")
    text = parser.parse_args().text
    with tempfile.TemporaryDirectory() as directory:
        learnt, start = Path(directory, "tokenizer.json"), Path(directory, "start.txt")
        learning(text, learnt)
        start.write_text(text.read_text()[:ENCODED])
        columns = "sgtula", "tokenizers", "tiktoken", "against the faster"
        table("Encoding on one thread, MB a second", "tokenizer", *columns)
        encoding("learnt here", learnt, start, is_byte_level=True)
        for name in "openai-community/gpt2", "google-bert/bert-base-uncased", "google-t5/t5-small":
            encoding(name, Path(hf_hub_download(name, "tokenizer.json")), start, "gpt2" in name)


if __name__ == "__main__":
    main()
