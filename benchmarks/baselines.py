"""PyTorch's side of each contest: the same model, optimizer, batches and precision.

Every baseline but the one with NLTK is handed its batches ready on the device, while the product
draws its own inside the time. AdamW is PyTorch's fused one, and Muon is in `torch_muon`.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.plan import PADDED_LANGUAGE, PADDED_TWO_HOP, Job, Plan, Variant
from benchmarks.torch_models import (
    IGNORED,
    Lean,
    Rows,
    batches_of,
    gpt2,
    settings_of,
    weights_of,
)
from benchmarks.torch_muon import Muon

_STEPS_BEFORE_CAPTURE = 3


class Setup:
    """A snapshot on the plan's device."""

    def __init__(self, plan: Plan, workload: str) -> None:
        self.device, self.dtype = _device(plan), getattr(torch, plan.precision)
        self.stride = plan.stride(workload)
        self.snapshot = dict(np.load(plan.scratch / f"{workload}.npz"))
        self.settings = settings_of(self.snapshot)
        self.weights = self.placed(weights_of(self.snapshot))

    def placed(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: tensor.to(self.device) for name, tensor in tensors.items()}

    def job(self, step: Callable[[], Tensor], members: int = 1, check: bool = True) -> Job:
        """`step` makes one update of each member, and gives the first one's loss."""
        losses: list[Tensor] = []
        at_once = 1 if self.device.type == "cpu" else 25  # A wait would drain a GPU's queue.

        def advance() -> int:
            for _ in range(at_once):
                value = step()
                if len(losses) < 2 * self.stride:
                    losses.append(value.detach().clone())
            value.item()
            return at_once * members

        def loss() -> float:
            while len(losses) < 2 * self.stride:
                advance()
            return torch.stack(losses[self.stride :]).mean().item()

        return Job(advance, loss if check else None)


def updater(
    settings: Mapping[str, Any], weights: Iterable[Tensor], stacked: bool = False
) -> Callable[[Tensor | Iterable[Tensor]], Tensor]:
    """Clipping and AdamW on a loss or its terms. With `stacked`, the first axis is the members."""
    tensors = [weight.requires_grad_() for weight in weights]
    groups = [
        {"params": [t for t in tensors if (t.ndim > 1 + stacked) == decays], "weight_decay": decay}
        for decays, decay in [(True, settings["weight_decay"]), (False, 0.0)]
    ]
    betas, on_gpu = (settings["beta1"], settings["beta2"]), tensors[0].is_cuda
    adamw = torch.optim.AdamW(
        groups, settings["learning_rate"], betas, fused=True, capturable=on_gpu
    )

    def update(loss: Tensor | Iterable[Tensor]) -> Tensor:
        adamw.zero_grad()
        terms = []
        for term in [loss] if isinstance(loss, Tensor) else loss:
            term.sum().backward()
            terms.append(term.detach())
        if stacked:
            gradients = [t.grad.view(len(t), -1) for t in tensors if t.grad is not None]
            norms = torch.stack([g.norm(dim=1) for g in gradients]).norm(dim=0)
            scale = (settings["clip_norm"] / norms).clamp(max=1)[:, None]
            for gradient in gradients:
                gradient *= scale
        else:
            torch.nn.utils.clip_grad_norm_(tensors, settings["clip_norm"], foreach=True)
        adamw.step()
        return sum(terms[1:], terms[0])

    return update


def lean(plan: Plan, workload: str, variant: Variant) -> Job:
    """The product's shortcuts: packed rows, only the scored positions, and the variant's own."""
    s, members = Setup(plan, workload), plan.lanes(workload) if variant.vmap else 1
    batches, weights = s.placed(batches_of(s.snapshot)), s.weights
    form = {"attention": variant.attention, "by_token": variant.by_token}
    loss: Any = Lean.like(s.settings, dtype=s.dtype, **form).loss
    if variant.vmap:
        weights = {path: torch.stack([weight] * members) for path, weight in weights.items()}
        loss = torch.func.vmap(loss)
    if variant.compile:
        loss = torch.compile(loss, dynamic=False)
    update: Any
    if workload == "two_hop_muon":
        update = Muon(s.settings, weights, variant.vmap, s.dtype, variant.compile)
        weights = update.weights
    else:
        update = updater(s.settings, weights.values(), stacked=variant.vmap)
    numbers = torch.arange(members, device=s.device)  # Each member is at another batch.

    def step() -> Tensor:
        rows = {name: all_[numbers % len(all_)] for name, all_ in batches.items()}
        numbers.add_(1)
        if variant.vmap:
            return update(loss(weights, rows))[0]
        rows = {name: one[0] for name, one in rows.items()}
        if variant.passes == 1:
            return update(loss(weights, rows))
        parts = _each({name: x.unflatten(0, (variant.passes, -1)) for name, x in rows.items()})
        scored = (rows["targets"] != IGNORED).view(variant.passes, -1).sum(1)
        shares = zip(scored / scored.sum(), parts, strict=True)
        return update(share * loss(weights, part) for share, part in shares)

    return s.job(_as_cuda_graph(step) if variant.cuda_graph else step, members)


def hugging_face(plan: Plan) -> Job:
    """2-Hop as its authors train it."""
    s = Setup(plan, "two_hop")
    model, loss = gpt2(s.settings, weights_of(s.snapshot), PADDED_TWO_HOP, s.dtype)
    update = updater(s.settings, model.to(s.device).parameters())
    batches = itertools.cycle(_each(s.placed(batches_of(s.snapshot))))
    return s.job(lambda: update(loss(next(batches))))


def padded_nanogpt(plan: Plan, nltk: bool) -> Job:
    """The language as its authors train it, or the same with its examples made in advance."""
    s = Setup(plan, "language")
    model, update = Lean.like(s.settings, dtype=s.dtype), updater(s.settings, s.weights.values())
    if nltk:
        from benchmarks.product import WORKLOADS
        from benchmarks.sampler import NltkSampler

        task: Any = WORKLOADS["language"].task
        sampler, size = NltkSampler(task), s.settings["batch_size"]
        drawn = ([sampler.example() for _ in range(size)] for _ in itertools.count())
        batches: Any = (s.placed(padded(examples)) for examples in drawn)
    else:
        packed = _each(batches_of(s.snapshot))
        batches = itertools.cycle([s.placed(padded(unpacked(rows))) for rows in packed])
    return s.job(lambda: update(model.loss(s.weights, next(batches))), check=not nltk)


def unscrambling(plan: Plan, batched: bool) -> Job:
    """Greedy decoding without a cache, of just as many tokens as each answer has.

    nanoGPT's loop takes prompts of one length. So it gets one sentence at a time, or, if `batched`,
    all those of each length together. Nothing is drawn, parsed or scored.
    """
    s = Setup(plan, "unscrambling")
    model, lengths = Lean.like(s.settings, dtype=s.dtype), s.snapshot["prompt_lengths"]
    prompts = torch.tensor(s.snapshot["prompts"]).long().to(s.device)
    groups = [prompts[np.flatnonzero(lengths == n), :n] for n in np.unique(lengths)]
    if not batched:
        groups = [row for group in groups for row in group.split(1)]

    @torch.inference_mode()
    def advance() -> int:
        for tokens in groups:
            for _ in range(tokens.shape[1] - 1):
                chosen = model.logits(s.weights, {"tokens": tokens}, 1).argmax(-1)
                tokens = torch.cat([tokens, chosen], 1)
            tokens.tolist()
        return 1

    return Job(advance)


def matrix_product(plan: Plan) -> Job:
    size, times = (2048, 1) if plan.backend == "cpu" else (8192, 20)
    matrix = torch.randn(size, size, device=_device(plan), dtype=getattr(torch, plan.precision))
    result = torch.empty_like(matrix)

    def advance() -> float:
        for _ in range(times):
            torch.mm(matrix, matrix, out=result)
        result[0, 0].item()
        return 2 * size**3 * times

    return Job(advance)


def padded(examples: Sequence[Sequence[int]]) -> Rows:
    """One example a row. The very few that do not fit are cut short."""
    text = np.full((len(examples), PADDED_LANGUAGE + 1), IGNORED)
    for row, example in zip(text, examples, strict=True):
        row[: len(example)] = example[: len(row)]
    return {"tokens": torch.tensor(text[:, :-1].clip(0)), "targets": torch.tensor(text[:, 1:])}


def unpacked(rows: Rows) -> list[list[int]]:
    tokens, targets, segments = rows["tokens"], rows["targets"], rows["segments"]
    cells = (segments == segment for segment in segments[segments > 0].unique())
    return [[int(tokens[own][0]), *targets[own].tolist()] for own in cells]


def _each(batches: Rows) -> list[Rows]:
    return [dict(zip(batches, parts, strict=True)) for parts in zip(*batches.values(), strict=True)]


def _device(plan: Plan) -> torch.device:
    if plan.backend == "cpu":
        torch.set_flush_denormal(True)  # As XLA does. They are slow.
        return torch.device("cpu")
    if plan.backend == "gpu" and torch.cuda.is_available():
        return torch.device("cuda")
    raise RuntimeError(f"PyTorch {torch.__version__} cannot use this {plan.backend.upper()}")


def _as_cuda_graph(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    def steps() -> Iterable[Tensor]:
        side = torch.cuda.Stream()
        for _ in range(_STEPS_BEFORE_CAPTURE):  # They compile, and make the optimizer's state.
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                loss = step()
            torch.cuda.synchronize()
            yield loss
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side):
            loss = step()
        while True:
            graph.replay()
            yield loss

    return iter(steps()).__next__
