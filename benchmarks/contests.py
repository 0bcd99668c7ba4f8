"""The product against PyTorch: who takes part in each contest, and the ratios that come of it."""

from collections.abc import Sequence

from benchmarks.plan import TWO_HOPS, Plan, Variant
from benchmarks.results import Line, Section
from benchmarks.timing import figure, ratios, spread, table
from benchmarks.workers import Contender, compete

OURS = "emergence_jax"
_PAPER_RUNS, _PAPER_STEPS = 64, 70_000
_LANGUAGE_PASSES = 7  # As the product makes on a CPU.
_LOSS_TOLERANCE = {"float32": 0.01, "bfloat16": 0.05}  # Training amplifies rounding.


def two_hop(plan: Plan) -> Section:
    ours, *in_units = _product(plan, "two_hop")
    authors = Contender("The authors' way: Hugging Face GPT-2, padded", "baselines.hugging_face")
    variants = _variants(plan, "two_hop")
    field = _entered(plan, [ours, *in_units, authors, *variants])
    compete(plan, "two_hop", field)
    one_process = [c for c in variants if not c.each_core]
    measure = "2-Hop, member-steps a second"
    headlines = [
        _against(f"{measure}, against the authors' way", ours, [authors]),
        _against(f"{measure}, against lean eager PyTorch in one process", ours, variants[:1]),
        _against(f"{measure}, against the best PyTorch in one process", ours, one_process),
        _against(f"{measure}, against best PyTorch", ours, variants),
    ]
    text = "2-Hop at n = 24: GPT-2 with 2 layers, 4 heads and width 48, at batch 512."
    return _section(plan, text, "Member-steps a second", 1, field, headlines)


def two_hop_muon(plan: Plan) -> Section:
    ours, *in_units = _product(plan, "two_hop_muon")
    variants = _variants(plan, "two_hop_muon")
    field = _entered(plan, [ours, *in_units, *variants])
    compete(plan, "two_hop_muon", field)
    measure = "The main job's step, member-steps a second, against best PyTorch"
    text = (
        "2-Hop at n = 24 as the main job trains it: 2 layers, one head and width 48 without "
        "biases, at batch 512, with Muon and a running mean of the weights."
    )
    headlines = [_against(measure, ours, variants)]
    return _section(plan, text, "Member-steps a second", 1, field, headlines)


def language(plan: Plan) -> Section:
    ours, *in_units = _product(plan, "language")
    authors, padded = (
        Contender(name, "baselines.padded_nanogpt", (nltk,))
        for name, nltk in [
            ("The authors' way: nanoGPT, padded, with NLTK", True),
            ("nanoGPT, padded, examples made in advance", False),
        ]
    )
    variants = _variants(plan, "language")
    field = _entered(plan, [ours, *in_units, authors, padded, *variants])
    products = [
        Contender(f"A large matrix product in {name}", f"{side}.matrix_product")
        for name, side in [("JAX", "product"), ("PyTorch", "baselines")]
        if not plan.short
    ]
    facts = compete(plan, "language", field + products)
    measure = "Paper-size language model, examples a second"
    headlines = [
        _against(f"{measure}, against the authors' way", ours, [authors]),
        _against(f"{measure}, against nanoGPT padded to 128 tokens", ours, [padded]),
        _against(f"{measure}, against best PyTorch", ours, variants),
    ]
    text = (
        "The paper's language at the mix 20/40/40: nanoGPT with 2 layers, 2 heads and width 128, "
        f"at 128 examples a step. A step has {figure(facts['flop'] / 1e9)} useful GFLOP: the "
        "products of real tokens, without padding or masked attention."
    )
    for product in products:
        speed = spread([r / 1e9 for r in product.rates], " GFLOP/s") if product.rates else "failed"
        text += f" {product.name}: {speed}."
    if ours.rates and (ceiling := _fastest(products)):
        shares = [100 * facts["flop"] * r for r in ratios(ours.rates, ceiling.rates)]
        share = "Useful FLOP/s of that step, as a share of the faster large matrix product's"
        headlines.append((share, spread(shares, "%")))
    if ours.rates and plan.wide:
        minutes = [_PAPER_RUNS * _PAPER_STEPS / rate / 60 for rate in ours.rates]
        runs = f"{_PAPER_RUNS} paper-size language runs of {_PAPER_STEPS:,} steps"
        headlines.append((f"{runs}, projected, without evaluation", spread(minutes, " minutes")))
    return _section(plan, text, "Examples a second", facts["examples"], field, headlines)


def unscrambling(plan: Plan) -> Section:
    ours = Contender(OURS, "product.unscrambling")
    authors, batched = (
        Contender(name, "baselines.unscrambling", (together,))
        for name, together in [
            ("The authors' way: no cache, one sentence at a time", False),
            ("No cache, all sentences of one length at a time", True),
        ]
    )
    count = compete(plan, "unscrambling", [ours, authors, batched])["examples"]
    headlines = [
        _against("Unscrambling evaluation, against the authors' way", ours, [authors]),
        _against("Unscrambling evaluation, against batches without a cache", ours, [batched]),
    ]
    text = (
        f"The paper-size model unscrambles {count:.0f} sentences, equally many from each of four "
        "bins of length. The product's briefly trained members draw them, decode until each ends "
        "or is too long, then parse and score them. PyTorch only decodes, and just as many tokens "
        "as an answer has."
    )
    return _section(plan, text, "Sentences a second", count, [ours, authors, batched], headlines)


def _product(plan: Plan, workload: str) -> list[Contender]:
    """As it runs by default, which every ratio is of, and as one unit on each core."""
    forms = {OURS: False} | ({} if plan.wide else {f"{OURS}, one process a core": True})
    return [Contender(name, "product.training", (workload,), each) for name, each in forms.items()]


def _entered(plan: Plan, field: list[Contender]) -> list[Contender]:
    return [c for c in field if c.name == OURS or c.each_core or not plan.short]


def _variants(plan: Plan, workload: str) -> list[Contender]:
    """Each has the form of attention that is fastest for it."""
    short_rows = workload in TWO_HOPS
    compiled = "sums" if short_rows else "fused"
    mapped = "sums" if short_rows else "products"
    vmap = f"`torch.func.vmap` of {plan.lanes(workload)}"
    variants = {
        "eager": Variant(),
        "`torch.compile`": Variant(compiled, compile=True),
        vmap: Variant(mapped, vmap=True),
    }
    if short_rows:
        variants["`torch.compile`, by token"] = Variant(compiled, compile=True, by_token=True)
        variants[f"{vmap}, by token"] = Variant(mapped, vmap=True, by_token=True)
    elif not plan.wide:
        for name in ("eager", "`torch.compile`"):
            variants[f"{name}, in passes"] = variants[name]._replace(passes=_LANGUAGE_PASSES)
    if plan.wide:
        variants[f"{vmap}, compiled"] = Variant(
            mapped, compile=True, vmap=True, by_token=short_rows
        )
    if plan.backend == "gpu":
        variants |= {
            f"{name}, in a CUDA graph": variant._replace(cuda_graph=True)
            for name, variant in variants.items()
            if variant.compile
        }
    elif plan.wide:  # A rehearsal on a CPU has no time to compile them all.
        variants = {name: v for name, v in variants.items() if v.vmap or not v.compile}
    alone = [("", name, False) for name in variants]
    spread_out = [(", one process a core", n, True) for n, v in variants.items() if not v.vmap]
    return [
        Contender(f"Lean PyTorch, {name}{how}", "baselines.lean", (workload, variants[name]), each)
        for how, name, each in alone + spread_out * (not plan.wide)
    ]


def _fastest(contenders: Sequence[Contender]) -> Contender | None:
    return max((c for c in contenders if c.rates), key=lambda c: c.median, default=None)


def _against(measure: str, ours: Contender, rivals: Sequence[Contender]) -> Line:
    if not (rivals := [c for c in rivals if c.rates or c.failure]):
        return measure, "not run"
    best = _fastest(rivals)
    if best is None or not ours.rates:
        return measure, "failed"
    value = spread(ratios(ours.rates, best.rates), "×")
    if len(rivals) > 1:
        value += f"; {best.name.removeprefix('Lean PyTorch, ')}"
    if failed := sum(not c.rates for c in rivals):
        value += f"; {failed} of {len(rivals)} variants failed"
    return measure, value


def _section(
    plan: Plan,
    text: str,
    unit: str,
    scale: float,
    contenders: Sequence[Contender],
    headlines: list[Line],
) -> Section:
    """`contenders[0]` is the product. One whose loss is not the product's spoils the section."""
    ours, rows, complete = contenders[0], [], True
    trains = any(c.loss is not None for c in contenders)
    for c in contenders:
        if not c.rates:
            rows.append([c.name, f"failed: {c.failure}", *[""] * (2 + trains)])
            complete = False
            continue
        lead = spread(ratios(ours.rates, c.rates), "×") if ours.rates and c is not ours else ""
        rows.append([c.name, spread([scale * r for r in c.rates]), lead, f"{c.first_call:.1f}"])
        if c.loss is not None:
            agrees = abs(c.loss / (ours.loss or c.loss) - 1) <= _LOSS_TOLERANCE[plan.precision]
            rows[-1].append(f"{c.loss:.4f}" + " (differs)" * (not agrees))
            complete &= agrees
        elif trains:
            rows[-1].append("")
    header = ["Program", unit, "The product's lead", "First call, with compilation (s)"]
    text += f" All in {plan.precision}."
    if trains:
        text += " The loss is that after training from the same weights on the same batches."
    return Section(f"{text}\n\n{table(header + ['Loss'] * trains, rows)}", headlines, complete)
