"""The product's transformer in PyTorch, twice: lean, and as Hugging Face's GPT-2.

Both start from a snapshot of one of the product's members. Shapes: B rows, T positions, S scored
positions, D width, V vocabulary.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

IGNORED = -100  # The target of a position that is not scored.

Weights = dict[str, Tensor]
Rows = dict[str, Tensor]  # tokens[B, T], targets[B, S], and if packed, positions and segments.


def settings_of(snapshot: Mapping[str, Any]) -> dict[str, Any]:
    return json.loads(str(snapshot["settings"]))


def weights_of(snapshot: Mapping[str, Any]) -> Weights:
    """In PyTorch's layout, with queries, keys and values from one product as in nanoGPT."""
    found = {k.removeprefix("weight/"): v for k, v in snapshot.items() if k.startswith("weight/")}
    for path in [path for path in found if "/query/" in path]:
        parts = [found.pop(path.replace("query", name)) for name in ("query", "key", "value")]
        found[path.replace("query", "qkv")] = np.concatenate(parts, -1)
    return {
        p: torch.tensor(v.T if p.endswith("kernel") else v).contiguous() for p, v in found.items()
    }


def batches_of(snapshot: Mapping[str, Any]) -> Rows:
    """Every batch, along a first axis."""
    names = ("tokens", "targets", "positions", "segments")
    rows = {name: torch.tensor(snapshot[name]).long() for name in names if name in snapshot}
    if "weights" in snapshot:
        rows["targets"][torch.tensor(snapshot["weights"] == 0)] = IGNORED
    return rows


@dataclass(frozen=True)
class Lean:
    """nanoGPT as a function of its weights. Like the product, it multiplies in `dtype` on a
    float32 stream, and its top block and its logits skip the positions that are not scored.
    """

    layers: int
    heads: int
    gelu: str
    dtype: torch.dtype = torch.float32
    attention: str = "fused"  # Or "products" or "sums": the same numbers by other kernels.
    by_token: bool = False  # For short rows: what depends on one token is computed once for each.

    @classmethod
    def like(cls, settings: Mapping[str, Any], **choices: Any) -> "Lean":
        gelu = "tanh" if settings["gelu"] == "tanh" else "none"
        return cls(settings["layers"], settings["heads"], gelu, **choices)

    def loss(self, weights: Weights, rows: Rows) -> Tensor:
        logits = self.logits(weights, rows, rows["targets"].shape[1])
        return F.cross_entropy(logits.flatten(0, 1).float(), rows["targets"].flatten())

    def logits(self, weights: Weights, rows: Rows, last: int) -> Tensor:
        if self.by_token:
            return self._logits_by_token(weights, rows["tokens"], last)
        tokens, places, visible = rows["tokens"], weights["position"], None
        total = tokens.shape[1]
        x = F.embedding(tokens, weights["embedding"])
        x = x + (F.embedding(rows["positions"], places) if "positions" in rows else places[:total])
        if "segments" in rows:
            segments = rows["segments"]
            visible = (segments[:, None, :, None] == segments[:, None, None, :]).tril()
        for layer in range(self.layers):
            kept = last if layer == self.layers - 1 else total
            x = self._block(weights, f"block_{layer}", x, visible, kept)
        return self._linear(self._norm(weights, "final_norm", x), weights["embedding"], None)

    def _logits_by_token(self, w: Weights, tokens: Tensor, last: int) -> Tensor:
        """Each position is its own tensor. One that is `tabled` has a row for each token."""
        total = tokens.shape[1]
        x, tabled = [w["embedding"] + w["position"][t] for t in range(total)], total

        def by_row(states: Tensor, t: int) -> Tensor:
            return F.embedding(tokens[:, t], states) if t < tabled else states

        for layer in range(self.layers):
            name, width = f"block_{layer}", x[0].shape[1]
            first = total - last if layer == self.layers - 1 else 0
            keys, values, written = [], [], []
            for t in range(total):
                h = self._norm(w, f"{name}/attention_norm", x[t])
                asks = t >= max(first, 1)
                made = self._dense(w, f"{name}/qkv", h, None if asks else slice(width, None))
                *q, k, v = by_row(made, t).unflatten(1, (2 + asks, self.heads, 1, -1)).unbind(1)
                keys.append(k)
                values.append(v)
                if asks:
                    mixed = self._attend(q[0], torch.cat(keys, 2), torch.cat(values, 2), None)
                    written.append(self._write(w, name, by_row(x[t], t), mixed.flatten(1)))
                elif t >= first:
                    written.append(self._write(w, name, x[0], made[:, width:]))
            x, tabled = written, int(first == 0)
        top = torch.stack([by_row(states, t) for t, states in enumerate(x)], 1)
        return self._linear(self._norm(w, "final_norm", top), w["embedding"], None)

    def _block(self, w: Weights, name: str, x: Tensor, visible: Tensor | None, last: int) -> Tensor:
        qkv = partial(self._dense, w, f"{name}/qkv")
        h, width = self._norm(w, f"{name}/attention_norm", x), x.shape[-1]
        if last == x.shape[1]:
            q, k, v = qkv(h).chunk(3, -1)
        else:
            x, q = x[:, -last:], qkv(h[:, -last:].contiguous(), slice(width))
            k, v = qkv(h, slice(width, None)).chunk(2, -1)
            visible = None if visible is None else visible[:, :, -last:]
        q, k, v = (y.unflatten(-1, (self.heads, -1)).transpose(1, 2) for y in (q, k, v))
        return self._write(w, name, x, self._attend(q, k, v, visible).transpose(1, 2).flatten(2))

    def _write(self, w: Weights, name: str, x: Tensor, mixed: Tensor) -> Tensor:
        x = x + self._dense(w, f"{name}/out", mixed)
        hidden = self._dense(w, f"{name}/up", self._norm(w, f"{name}/mlp_norm", x))
        return x + self._dense(w, f"{name}/down", F.gelu(hidden, approximate=self.gelu))

    def _dense(self, w: Weights, name: str, x: Tensor, part: slice | None = None) -> Tensor:
        kernel, bias = w[f"{name}/kernel"], w.get(f"{name}/bias")
        if part is not None:
            kernel, bias = kernel[part], None if bias is None else bias[part]
        return self._linear(x, kernel, bias)

    def _attend(self, q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None) -> Tensor:
        last, total = q.shape[2], k.shape[2]
        if self.attention == "fused" and visible is None and last in (1, total):
            return F.scaled_dot_product_attention(q, k, v, is_causal=last > 1)
        if visible is None:
            visible = torch.ones(last, total, dtype=torch.bool, device=q.device).tril(total - last)
        if self.attention == "fused":
            return F.scaled_dot_product_attention(q, k, v, visible)
        by_sums = self.attention == "sums"
        scores = (q[:, :, :, None] * k[:, :, None]).sum(-1) if by_sums else q @ k.mT
        scores = torch.where(visible, scores.float() * q.shape[-1] ** -0.5, -torch.inf)
        shares = scores.softmax(-1).to(v.dtype)
        return (shares[..., None] * v[:, :, None]).sum(-2) if by_sums else shares @ v

    def _linear(self, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        bias = None if bias is None else bias.to(self.dtype)
        return F.linear(x.to(self.dtype), kernel.to(self.dtype), bias)

    def _norm(self, w: Weights, name: str, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], w[f"{name}/scale"], w.get(f"{name}/bias"))


def gpt2(
    settings: Mapping[str, Any], weights: Weights, length: int, dtype: torch.dtype
) -> tuple[torch.nn.Module, Callable[[Rows], Tensor]]:
    """Hugging Face's model with these weights, and its loss on rows padded to `length`."""
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(
        vocab_size=len(weights["embedding"]),
        n_positions=length,
        n_embd=settings["width"],
        n_layer=settings["layers"],
        n_head=settings["heads"],
        activation_function="gelu_new" if settings["gelu"] == "tanh" else "gelu",
        use_cache=False,
        **dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.0),
        **dict.fromkeys(["bos_token_id", "eos_token_id"], 0),
    )
    model = GPT2LMHeadModel(config).train()
    model.loss_type = "ForCausalLM"
    names = {
        "block_": "h.",
        "attention_norm": "ln_1",
        "mlp_norm": "ln_2",
        "final_norm": "ln_f",
        "qkv": "attn.c_attn",
        "out": "attn.c_proj",
        "up": "mlp.c_fc",
        "down": "mlp.c_proj",
        "embedding": "wte.weight",
        "position": "wpe.weight",
        "kernel": "weight",
        "scale": "weight",
        "/": ".",
    }
    for path, value in weights.items():
        name = path
        for ours, theirs in names.items():
            name = name.replace(ours, theirs)
        value = value.T if path.endswith("kernel") else value
        model.transformer.get_parameter(name).data[: len(value)] = value

    def loss(rows: Rows) -> Tensor:
        tokens, targets = rows["tokens"], rows["targets"]
        text = torch.cat([tokens, targets[:, -1:]], 1)
        gap = length - text.shape[1]
        labels = F.pad(targets, (text.shape[1] - targets.shape[1], gap), value=IGNORED)
        mask = F.pad(torch.ones_like(text), (0, gap))
        with torch.autocast(tokens.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            return model(input_ids=F.pad(text, (0, gap)), attention_mask=mask, labels=labels).loss

    return model, loss
