"""Fine-tunes DistilGPT2 for a few steps with the transformers Trainer.

It needs `pip install transformers accelerate`, and downloads 350 MB.
"""

import argparse
import tempfile

from sgtula.torch import SGTheoPouLA
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

MODEL = "distilbert/distilgpt2"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=3)
parser.add_argument("--lr", type=float, default=0.003, help="a step is about its power 1.5")
parser.add_argument("--last-block", action="store_true", help="freeze the rest")
arguments = parser.parse_args()

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL)
if arguments.last_block:
    model.requires_grad_(False).transformer.h[-1].requires_grad_(True)


def rows(chains: range) -> list[dict[str, list[int]]]:
    texts = [
        f"Chain {n} took {n * 7 % 90} tamed steps, and its gradient never blew up." for n in chains
    ]
    return [{"input_ids": ids, "labels": ids} for ids in tokenizer(texts)["input_ids"]]


with tempfile.TemporaryDirectory() as directory:
    trainer = Trainer(
        model,
        TrainingArguments(
            directory,
            max_steps=arguments.steps,
            per_device_train_batch_size=2,
            # Taming already bounds each step.
            max_grad_norm=0,
            save_strategy="no",
            report_to="none",
        ),
        train_dataset=rows(range(2, 100)),
        eval_dataset=rows(range(2)),
        optimizer_cls_and_kwargs=(SGTheoPouLA, {"lr": arguments.lr}),
    )
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    after = trainer.evaluate()["eval_loss"]

print(f"The held-out loss went from {before:.2f} to {after:.2f}.")
assert after < 0.8 * before
