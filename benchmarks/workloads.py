"""The members that the benchmarks train."""

from emergence_jax.models.transformer import Transformer
from emergence_jax.settings import with_values
from emergence_jax.tasks.composition.task import CompositionTask
from emergence_jax.tasks.language.task import LanguageTask
from emergence_jax.training.member import Member
from emergence_jax.training.optimizer import AdamW, Muon
from emergence_jax.training.schedule import Train

_TWO_HOP = Member(
    CompositionTask(n=24, train_size=2900),
    Transformer(layers=2, heads=4, width=48),  # GPT-2, so with biases.
    AdamW(learning_rate=3e-3, beta2=0.98, weight_decay=0.5),
    Train(batch_size=512),
)
_MUON = Muon(
    learning_rate=2e-2, weight_decay=0.6, beta2=0.98, warmup_steps=100, schedule="inverse_sqrt"
)
_MAIN_JOB = Member(  # As the default recipe trains it.
    _TWO_HOP.task,
    Transformer(layers=2, heads=1, width=48, bias=False, init_std=None),
    _MUON,
    Train(batch_size=512, average="auto"),
)
_LANGUAGE = Member(
    LanguageTask(mix=(0.2, 0.4, 0.4)),
    Transformer(layers=2, heads=2, width=128, bias=False, gelu="exact"),
    AdamW(learning_rate=1e-3, beta2=0.95, weight_decay=1e-4),
    Train(batch_size=128),
)
# 384 sentences: in each of four bins of length, 48 with seen pairs and 48 with unseen ones.
_UNSCRAMBLING = {"task.eval.metrics": ("unscramble",), "task.eval.items": 48}
WORKLOADS = {
    "two_hop": _TWO_HOP,
    "two_hop_muon": _MAIN_JOB,
    "language": _LANGUAGE,
    "unscrambling": with_values(_LANGUAGE, _UNSCRAMBLING | {"train.batch_size": 16}),
}

_WIDE = {"task.n": 100, "model.width": 384, "model.bias": False, "train.batch_size": 4096}
_GPT2 = Member(  # As Chang et al. train it.
    CompositionTask(n=100, train_size=50_000),
    Transformer(layers=8, heads=12, width=768, dropout=0.1),
    AdamW(learning_rate=8e-4, weight_decay=0.1),
    Train(batch_size=16_384),
)
# Each with the members that an H100 trains side by side.
ON_A_CARD = {
    "two_hop": (_TWO_HOP, 256),
    # With `two_hop`'s own model, so that the two differ by the optimizer and its running mean.
    "two_hop_muon": (Member(_TWO_HOP.task, _TWO_HOP.model, _MUON, _MAIN_JOB.train), 256),
    "two_hop_wide": (with_values(_TWO_HOP, _WIDE), 8),
    "language": (_LANGUAGE, 64),
    "gpt2": (_GPT2, 1),
}
