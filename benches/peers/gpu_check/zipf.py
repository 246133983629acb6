"""Seeded data for any vocabulary, with tokens as unevenly frequent as in text."""

import json
import random
import struct
from itertools import accumulate
from pathlib import Path


def write(folder: Path, vocabulary: int, count: int) -> list[object]:
    """Writes an llm.c shard and its tokenizer, and returns the arguments that train on them."""
    shard, tokenizer = folder / "zipf.bin", folder / "tokenizer.json"
    # The command adds a start token as the last id.
    ids = range(vocabulary - 1)
    words = {"type": "WordLevel", "vocab": {f"w{id}": id for id in ids}, "unk_token": f"w{ids[-1]}"}
    definition = {"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": words}
    tokenizer.write_text(json.dumps(definition))

    bounds = list(accumulate(1 / (id + 1) for id in ids))
    tokens = random.Random(0).choices(ids, cum_weights=bounds, k=count)
    header = struct.pack("<3I", 20240520, 1, count).ljust(1024, b"\0")
    shard.write_bytes(header + struct.pack(f"<{count}H", *tokens))
    return [shard, "--tokenizer", tokenizer]
