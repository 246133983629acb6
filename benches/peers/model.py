"""The model of docs/model.md in PyTorch, with full windows. Keys are those of a checkpoint.

Activations have the rotary table's type, and weights are cast to it where nanochat casts them.
"""

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import cross_entropy, embedding, rms_norm, scaled_dot_product_attention

Weights = dict[str, Tensor]


def norm(x: Tensor) -> Tensor:
    return rms_norm(x, x.shape[-1:], eps=2**-23)


def linear(x: Tensor, weight: Tensor) -> Tensor:
    return functional.linear(x, weight.to(x.dtype))


def rotary_table(context: int, head_dim: int) -> Tensor:
    angles = torch.outer(torch.arange(context), 1e5 ** (-torch.arange(0, head_dim, 2) / head_dim))
    return torch.stack([angles.cos(), angles.sin()])[:, :, None, :]


def rotate(x: Tensor, table: Tensor) -> Tensor:
    (cos, sin), (first, second) = table, x.chunk(2, dim=-1)
    return torch.cat([first * cos + second * sin, second * cos - first * sin], dim=-1)


def attention(weights: Weights, layer: int, x: Tensor, tokens: Tensor, table: Tensor) -> Tensor:
    prefix, by_head = f"transformer.h.{layer}.attn.", (-1, 2 * table.shape[-1])
    q, k, v = (linear(x, weights[f"{prefix}c_{n}.weight"]).unflatten(-1, by_head) for n in "qkv")
    if (values := weights.get(f"value_embeds.{layer}.weight")) is not None:
        gate = 3 * linear(x[..., :12], weights[prefix + "ve_gate.weight"]).sigmoid()
        v = v + gate[..., None] * embedding(tokens, values).to(x.dtype).unflatten(-1, by_head)
    q, k = (1.2 * norm(rotate(part, table)) for part in (q, k))
    q, k, v = (part.transpose(1, 2) for part in (q, k, v))
    mixed = scaled_dot_product_attention(q, k, v, is_causal=True)
    return linear(mixed.transpose(1, 2).flatten(2), weights[prefix + "c_proj.weight"])


def loss(weights: Weights, tokens: Tensor, targets: Tensor, table: Tensor) -> Tensor:
    a = norm(embedding(tokens, weights["transformer.wte.weight"]).to(table.dtype))
    smear, backout = (weights[f"{name}_lambda"].to(a.dtype) for name in ["smear", "backout"])
    gate = smear * linear(a[:, 1:, :24], weights["smear_gate.weight"]).sigmoid()
    x = smeared = torch.cat([a[:, :1], a[:, 1:] + gate * a[:, :-1]], dim=1)
    outputs = []
    for layer in range(len(weights["resid_lambdas"])):
        x = weights["resid_lambdas"][layer] * x + weights["x0_lambdas"][layer] * smeared
        x = x + attention(weights, layer, norm(x), tokens, table)
        hidden = linear(norm(x), weights[f"transformer.h.{layer}.mlp.c_fc.weight"])
        x = x + linear(hidden.relu().square(), weights[f"transformer.h.{layer}.mlp.c_proj.weight"])
        outputs.append(x)
    z = norm(x - backout * outputs[len(outputs) // 2])
    logits = 15 * (linear(z, weights["lm_head.weight"]).float() / 15).tanh()
    return cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=-1)
