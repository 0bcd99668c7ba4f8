"""All that is known of run format 1, and of the settings that have gone since release 0.1.0.

A run of that format is upgraded in memory whenever it is read. On disk, its new records are written
beside the old ones, and then config.json is replaced: until that write it is whole in format 1.
"""

import dataclasses
import json
import math
import zlib
from collections.abc import Mapping
from typing import Any

import pandas as pd

from emergence_jax.analysis.scores import asked_for, level_of
from emergence_jax.analysis.tables import Labels, Request
from emergence_jax.config.source import extend
from emergence_jax.store.records import ChainRecord
from emergence_jax.theory.transitions import first_crossing

# Settings of release 0.1.0, and what to write in their place.
GONE = {
    "model.learned_positions": "model.positions, as 'learned' or 'none'",
    "search.start_k": "search.start_from, as 'true_coverage_k3' for k = 3",
    "search.max_k": "task.coverage_k",
    "search.coverage_ratio": "search.predictor_ratio",
    "search.largest": "threshold.between, as (1, LARGEST)",
    "k": "task.coverage_k",
    "level": "threshold.level",
    "metric": "threshold.metric",
    "unscramble_level": "`emergence report --metric unscramble/exact --level LEVEL`",
}
# Those whose values change with their names.
_RECODED = {"model.learned_positions": "model.positions", "search.start_k": "search.start_from"}
_TASKS = {"data_design": "designed", "evidence": "binned", "boundary": "planted"}
_TASKS |= {"theorem": "evidence_graphs", "percolation": "bond_percolation"}
_LANGUAGE = ("phases", "overgeneralization", "density")
_MEASURES = dict.fromkeys(_LANGUAGE, ("seen_graph", "percolation", "generations")) | {
    "evidence": ("bins", "iicg"),
    "boundary": ("evidence",),
    "path_ambiguity": ("coverage", "iicg"),
    "theorem": ("thresholds",),
    "percolation": ("curves", "window"),
}
_PAIRS = ("percolation_threshold", "onset_scaling")
STUDIES = (*_MEASURES, *_PAIRS, "k_coverage", "data_design")  # Each became the config of its name.
_SECTIONS = ("task.", "model.", "optimizer.", "train.", "data_seed", "init_seed")
_OF_ITS_SEARCH = ("search.max_k", "search.coverage_ratio")
_OF_COVERAGE: Labels = {"threshold.metric": "id_accuracy", "fit.against": ("task.n",)}
_OF_COVERAGE |= {"search.start_from": "true_coverage_k2", "search.predictor_ratio": 1.03}
_OF_COVERAGE |= {"task.coverage_k": 4, "search.ratio": 1.12, "search.predictor_seeds": 1}
_NO_QUESTION: Labels = {"threshold.metric": None, "threshold.level": None, "threshold.falls": None}
_NO_QUESTION |= {"threshold.of": "step", "fit.against": (), "fit.best_of": ()}
_NO_QUESTION |= {
    "search.own_seeds": True,
    "fit.precision": None,
    "search.settle": False,
    "chosen": (),
}


def settings(study: str, old: Mapping[str, Any]) -> Labels:
    """The settings of a study of release 0.1.0, as those of the one `Experiment`."""
    new = {path: value for path, value in old.items() if path not in GONE}
    if study in ("theorem", "percolation"):
        new = {f"task.{path}": value for path, value in new.items()}
    elif study not in (*STUDIES, "scaling"):  # `grid`, or a class of the user's.
        new = {path: value for path, value in new.items() if path.startswith(_SECTIONS)}
    if study in _TASKS or study in (*_LANGUAGE, *_PAIRS):
        new["task.kind"] = _TASKS.get(study, "language")
    if study in _MEASURES:
        new["measure"] = _MEASURES[study]
    if "model.learned_positions" in old and old.get("model.positions", "auto") == "auto":
        new["model.positions"] = _positions(old["model.learned_positions"], old)
    if study == "path_ambiguity":
        new |= {"task.coverage_k": old.get("k", 2), "train_share": old.get("train_share", 1.0)}
    if study in ("k_coverage", "data_design"):
        new = _OF_COVERAGE | new | {GONE[p]: old[p] for p in _OF_ITS_SEARCH if p in old}
        new["threshold.of"] = "task.train_size"
        between = old.get("threshold.between") or (1, 2**24)
        new["threshold.between"] = between[0], old.get("search.largest") or between[1]
        usual = old.get("train.stop.target", 0.99) == 0.99 and not old.get("threshold.level")
        if usual and old.get("train.stop.metric") != new["threshold.metric"]:
            new["threshold.level"] = 0.99  # Otherwise the target stands in for it, as it did.
        if "search.start_k" in old:
            k = old["search.start_k"]
            names = [f"true_coverage_k{each}" for each in (k if isinstance(k, list) else [k])]
            new["search.start_from"] = names if isinstance(k, list) else names[0]
        if old.get("search.rounds") is None:  # Bisection, on one seed's data.
            new |= {"search.rounds": 8, "search.own_seeds": False}
        if old.get("search.probes_per_round", 1) == 1:
            new["search.probes_per_round"] = 2
    if study in _PAIRS:
        sides = "task.graph.entities", "task.graph.properties"
        relative = old.get("task.graph.density_over_threshold") is not None
        of = "task.graph.density_over_threshold" if relative else "task.graph.density"
        new |= {"threshold.metric": old.get("metric", "pairs/auc"), "search.own_seeds": False}
        new |= {"threshold.level": old.get("level", 0.75), "fit.against": sides[1:]}
        if study == "percolation_threshold":
            new["control"] = "task.graph.rewired" if old.get("control", True) else None
            new["task.orders"] = new.pop("orders", (1, 2, 4))
            new["threshold.of"] = of if isinstance(old.get(of), list) else "step"
            new["search.own_seeds"] = new["threshold.of"] != "step"
            new["fit.against"] = tuple(side for side in sides if isinstance(old.get(side), list))
    return new


def instead_of(study: str, base: Labels, cases: Mapping[str, Labels]) -> list[str]:
    """The lines that make a config of a study that has gone one of today's."""

    def entry(path: str) -> str:
        return "config" + "".join(f"[{key!r}]" for key in path.split("."))

    written, new, sections = dict(base), settings(study, base), dict[str, Labels]()
    for case, changes in cases.items():
        written |= {f"cases.{case}.{path}": value for path, value in changes.items()}
        for path, value in settings(study, base | changes).items():
            if path in changes or value != new.get(path):
                new[f"cases.{case}.{path}"] = value
    lines = [f"del {entry(path)}" for path in ("study", *written) if path not in new]
    for path, value in new.items():
        section, _, name = path.rpartition(".")
        if section and not any(known.startswith(f"{section}.") for known in written):
            sections.setdefault(section, {})[name] = value
        elif path not in written or written[path] != value:
            lines.append(f"{entry(path)} = {value!r}")
    lines += [f"{entry(section)} = {values!r}" for section, values in sections.items()]
    figures = f"config['figures'] = source.extend({study!r}, 'plain').figures"
    return [*lines, "from emergence_jax.config import source", figures]


def released_id(member: Any) -> str:
    """The id that a `Member` had if `model.learned_positions` chose its positions."""
    model = member.model
    gone = [("learned_positions", bool | None, dataclasses.field(default=None))]
    kind = dataclasses.make_dataclass(model._stored_as, gone, bases=(type(model),), frozen=True)
    values = {field.name: getattr(model, field.name) for field in dataclasses.fields(model)}
    if model.positions in ("learned", "none"):
        values |= {"positions": "auto", "learned_positions": model.positions == "learned"}
    return dataclasses.replace(member, model=kind(**values)).id


def header(old: Labels) -> Labels:
    study = old["config"]["study"]
    cases = {case: _NO_QUESTION | settings(study, values) for case, values in old["cases"].items()}
    merged = {path: v for path, v in old["config"].items() if path not in ("study", "seeds")}
    asks = any(values["threshold.metric"] for values in cases.values())
    config = {"study": "scaling" if asks else "grid", "seeds": old["config"]["seeds"]}
    shipped = extend(study, "plain") if study in STUDIES else {}
    page = {
        "title": shipped.get("title"),
        "lead_metric": None,
        "figures": [dataclasses.asdict(view) for view in shipped.get("figures", ())],
    }
    new = {"config": config | settings(study, merged), "cases": cases, "page": page, "revision": 0}
    new["axes"] = list(dict.fromkeys(_path(study, axis) for axis in old["axes"]))
    return old | json.loads(json.dumps(new))


def labels(old_header: Labels, planned: Labels) -> Labels:
    study = old_header["config"]["study"]
    old = old_header["cases"][planned["labels"].get("case", "")] | planned["labels"]
    new = settings(study, old)
    paths = {_path(study, axis): value for axis, value in planned["labels"].items()}
    return paths | {path: new[path] for path in paths.keys() & _RECODED.values()}


def chain(old_header: Labels, planned: Labels, record: Labels) -> ChainRecord:
    """Its tables all stay, under their names. Those that today's analysis reads are added."""
    members, tables = record["members"], record["tables"]
    if (checksum := tables.pop("_checksum", None)) and checksum["crc32"] != [
        zlib.crc32(json.dumps([members, tables]).encode())
    ]:
        raise ValueError("it fails its checksum")
    study, where = old_header["config"]["study"], labels(old_header, planned)
    old = old_header["cases"][where.get("case", "")] | planned["labels"]
    new = _NO_QUESTION | settings(study, old_header["cases"][where.get("case", "")]) | where
    new["train.steps"] = record["steps"]
    frames = {name: pd.DataFrame(columns) for name, columns in tables.items()}
    requests = _requests(record, frames, old, new)
    added = _measurements(study, frames, new, next(iter(members), None))
    tables |= {name: rows.to_dict("list") for name, rows in added.items()}
    steps = sum(request.steps for request in requests)
    keys = {name: steps for name in _MEASURES.get(study, ()) if name in tables}
    asked = planned["steps"], planned.get("extent", "")
    done = record["done"] and (record["steps"], record.get("extent", "")) == asked
    return ChainRecord(where, requests, tables, keys, 0 if done else None)


def _requests(
    record: Labels, tables: dict[str, pd.DataFrame], old: Labels, new: Labels
) -> list[Request]:
    scored = [tables[name] for name in ("probes", "model_checks") if len(tables.get(name, ()))]
    rows = {row["member"]: row for table in scored for row in table.to_dict("records")}
    per_round, requests, outcomes = old.get("search.probes_per_round", 1), [], list[bool]()
    pool = next(iter(record["tables"].get("thresholds", {}).get("pool", ())), None)
    for member, changes in record["members"].items():
        row, role = rows.get(member, {}), changes.pop("role")
        seed = row.get(
            "member_seed", changes.get("data_seed", changes.get("init_seed", old["seed"]))
        )
        noted = {"role": role, "member_seed": seed, "round": 0, "pool": row.get("pool", pool)}
        if new.get("threshold.between") and role != "superseded":
            number, value = len(outcomes) // per_round, changes[new["threshold.of"]]
            noted |= {"round": number + (role != "probe"), "asked_for": asked_for(new)}
            noted["aim"] = math.inf if value >= (noted["pool"] or math.inf) else value
            noted["narrows"] = len(set(outcomes[: number * per_round])) > 1
            outcomes += [row.get("passed", False)] * (role == "probe")
        if "id_items" in row:  # A member with too few items in domain had no score, or no pass.
            score = row.get("score", row["id_accuracy"])
            noted["valid"] = bool(row["passed"] or score < level_of(new))
        steps = changes.get("train.steps", record["steps"])
        requests.append(Request(member, steps, changes, noted))
    return requests


def _measurements(
    study: str, tables: dict[str, pd.DataFrame], new: Labels, member: str | None
) -> dict[str, pd.DataFrame]:
    added, rows, seed = {}, [], new["seed"]
    if len(tables.get("predictions", ())):
        rows = tables["predictions"].to_dict("records")
    if len(curves := tables.get("coverage_curves", pd.DataFrame())):
        enough = curves["id_items"] >= curves["id_items"].max() / 4
        scores = curves.get("predicted", curves["covered"].where(enough))
        source = curves["source"].str.replace(" ", "_") + "_k" + curves["k"].astype(str)
        found = {"source": source, "value": curves["train_size"], "score": scores}
        rows = curves.filter(["member_seed"]).assign(**found).to_dict("records")
    if study == "onset_scaling" and "onsets" in tables:
        graph, percolates = tables["graph_curves"], tables["onsets"]["percolates"][0]
        tells = first_crossing(graph["step"], graph["auc"], 0.75, log=True)
        rows = [{"source": "graph", "value": tells.value, "never": tells.censored == "right"}]
        if new["threshold.metric"] == "pairs/auc":
            rows = [{"source": "graph", "value": t, "score": y} for t, y in graph.to_numpy()]
        value = percolates or new["train.steps"]
        rows.append({"source": "percolation", "value": value, "never": percolates is None})
    if study == "percolation_threshold" and "scores" in tables and new["threshold.of"] != "step":
        graphs = tables["scores"].filter(like="graph_").iloc[0].items()
        rows = [{"source": s, "value": new[new["threshold.of"]], "score": y} for s, y in graphs]
    if rows:
        where = {"metric": new["threshold.metric"], "member_seed": seed}
        added["predictions"] = pd.DataFrame([where | row for row in rows])
    if study == "path_ambiguity" and "scores" in tables:
        scores = tables["scores"]
        added["coverage"] = scores[["member", "covered"]].assign(
            of_pool=scores["train_size"] / scores["pool"]
        )
    if "seen_graph" in tables:
        graph = tables["seen_graph"].astype({"unseen": float, "invalid": float})
        added["seen_graph"] = graph.assign(auc=(1 + graph["unseen"] - graph["invalid"]) / 2)
    if len(tables.get("iicg", ())):
        added["iicg"] = tables["iicg"].assign(member=member)
    return added


def _positions(learned: bool | list[bool], old: Mapping[str, Any]) -> Any:
    """`model.positions`. It is "auto", which keeps a member's id, wherever that means the same."""
    if isinstance(learned, list):
        return [_positions(each, old) for each in learned]
    usual = old.get("model.kind") != "mamba"
    return "auto" if learned == usual else "learned" if learned else "none"


def _path(study: str, axis: str) -> str:
    if study in ("theorem", "percolation") and axis not in ("seed", "case"):
        return f"task.{axis}"
    renamed = (GONE | _RECODED).get(axis, axis)
    return axis if " " in renamed else renamed
