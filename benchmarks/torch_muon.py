"""The main job's update in PyTorch: clipping, Muon with AdamW, their rate, and the running mean.

`torch.optim.Muon` takes one matrix at a time and one member. Here the weights are views of one
array, so each rule is a few large kernels, and the matrices of one shape are one batched product.
Shapes: M members, P weights of a member, D width.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from benchmarks.torch_models import Weights

_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
_UPDATE_RMS, _EPSILON, _FULL_RATE_STEPS = 0.2, 1e-8, 1000
_KINDS = "square", "up", "down", "table", "vector"  # In this order in the array.


class Muon:
    """Trains `self.weights`, which start as copies of `weights`.

    Args:
        settings: Of a snapshot, with the schedule "inverse_sqrt" and the average "auto".
        weights: With `stacked`, their first axis is the members.
        dtype: Of the Newton–Schulz products.
        compile: Whether the whole update goes through `torch.compile`.
    """

    def __init__(
        self,
        settings: Mapping[str, Any],
        weights: Weights,
        stacked: bool,
        dtype: torch.dtype,
        compile: bool,
    ) -> None:
        self.settings, self.dtype = settings, dtype
        paths = sorted(weights, key=lambda path: _KINDS.index(_kind(path)))
        self.members = len(weights[paths[0]]) if stacked else 1
        sizes = {path: weights[path].numel() // self.members for path in paths}
        self.sizes = [sum(sizes[p] for p in paths if _kind(p) == kind) for kind in _KINDS]
        self.flat = torch.cat([weights[path].reshape(self.members, -1) for path in paths], 1)
        views = zip(paths, self.flat.split(list(sizes.values()), 1), strict=True)
        self.weights = {p: x.view(weights[p].shape).detach().requires_grad_() for p, x in views}
        self.average, self.count = self.flat.clone(), self.flat.new_zeros(())
        by_muon, by_adamw = self.flat.tensor_split([sum(self.sizes[:3])], 1)
        self.momentum, self.mean, self.variance = (
            part.new_zeros(part.shape) for part in (by_muon, by_adamw, by_adamw)
        )
        self.decay = torch.full_like(self.flat[0], settings["weight_decay"])
        self.decay[sum(self.sizes[:4]) :] = 0
        self._step: Callable[..., None] = (
            torch.compile(self._update, dynamic=False) if compile else self._update
        )

    def __call__(self, loss: Tensor) -> Tensor:
        gradients = torch.autograd.grad(loss.sum(), list(self.weights.values()))
        with torch.no_grad():
            self._step(gradients)
        return loss.detach()

    def _update(self, gradients: tuple[Tensor, ...]) -> None:
        s, t = self.settings, self.count.add_(1)
        flat = torch.cat([gradient.reshape(self.members, -1) for gradient in gradients], 1)
        flat *= (s["clip_norm"] / flat.norm(dim=1, keepdim=True)).clamp(max=1)
        by_muon, by_adamw = flat.split([sum(self.sizes[:3]), sum(self.sizes[3:])], 1)
        direction = torch.cat([*self._muon(by_muon, t), self._adamw(by_adamw, t)], 1)
        rate = s["learning_rate"] * (t / s["warmup_steps"]).clamp(max=1)
        rate = rate * (_FULL_RATE_STEPS / t).sqrt().clamp(max=1)
        self.flat.addcmul_(direction.addcmul_(self.flat, self.decay), rate, value=-1)
        self.average.lerp_(self.flat, 1 / torch.minimum((t / 10).clamp(min=1), (10 * t).sqrt()))

    def _adamw(self, gradient: Tensor, t: Tensor) -> Tensor:
        beta1, beta2 = self.settings["beta1"], self.settings["beta2"]
        mean = self.mean.lerp_(gradient, 1 - beta1) / (1 - beta1**t)
        variance = self.variance.lerp_(gradient.square(), 1 - beta2) / (1 - beta2**t)
        return mean / (variance.sqrt() + _EPSILON)

    def _muon(self, gradient: Tensor, t: Tensor) -> list[Tensor]:
        beta, width = self.settings["momentum"], self.settings["width"]
        hidden = width * self.settings["mlp_ratio"]
        ahead = self.momentum.lerp_(gradient, 1 - beta) * (beta / (1 - beta ** (t + 1)))
        ahead.addcmul_(gradient, (1 - beta) / (1 - beta**t))  # Nesterov's, as optax has it.
        square, up, down = ahead.split(self.sizes[:3], 1)
        square = self._orthogonal(square.reshape(-1, width, width))
        wide = torch.cat([up.reshape(-1, hidden, width).mT, down.reshape(-1, width, hidden)])
        up, down = self._orthogonal(wide).chunk(2)
        return [part.reshape(self.members, -1) for part in (square, up.mT, down)]

    def _orthogonal(self, x: Tensor) -> Tensor:
        (a, b, c), steps = _NEWTON_SCHULZ, self.settings["newton_schulz_steps"]
        x = (x / (x.norm(dim=(1, 2), keepdim=True) + _EPSILON)).to(self.dtype)
        if x.is_cpu and x.shape[2] >= 2 * x.shape[1]:
            x = _product_of_factors(x @ x.mT, steps) @ x
        else:
            for _ in range(steps):
                gram = x @ x.mT
                x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
        return x.float() * (_UPDATE_RMS * math.sqrt(x.shape[2]))


def _product_of_factors(gram: Tensor, steps: int) -> Tensor:
    """The product's shortcut on a CPU: the steps run on XXᵀ, which is smaller than a wide X."""
    a, b, c = _NEWTON_SCHULZ
    diagonal = a * torch.eye(gram.shape[1])
    product = factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c) + diagonal
    for _ in range(steps - 1):
        gram = factor @ gram @ factor
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c) + diagonal
        product = factor @ product
    return product


def _kind(path: str) -> str:
    if not path.endswith("kernel"):
        return "vector" if "/" in path else "table"
    layer = path.split("/")[-2]
    return layer if layer in ("up", "down") else "square"
