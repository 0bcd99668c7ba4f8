"""A run in memory, in which a rule stands in for training. The search and the report are real."""

from pathlib import Path

import pandas as pd
import tiny

from emergence_jax.analysis.tables import Tables, request_table
from emergence_jax.experiment import measure
from emergence_jax.experiment.propose import propose


def tables_of(chains, metrics, states, measurements=None, axes=(), **more):
    rows = {name: pd.DataFrame(of_name) for name, of_name in (measurements or {}).items()}
    long = pd.DataFrame(metrics, columns=["member", "step", "metric", "value"])
    requests = request_table(chains, states, axes)
    return Tables(requests=requests, metrics=long, measurements=rows, axes=list(axes), **more)


def rehearsed(config, settings, curves, measured=(), each_round=lambda point, tables: None):
    """`curves(member)` has a column for each metric, and a row for each step.

    Of the measurements, only those named in `measured` are made.
    """
    sweep = tiny.resolved(settings, config)
    chains, metrics, states, measurements = [], [], {}, {}
    for point in sweep.points:
        requests, rows = [], []
        chain = {"chain": point.id} | point.labels, requests
        while True:
            tables = tables_of([chain], rows, states)
            each_round(point, tables)
            if not (asked := propose(point, tables)):
                break
            for request in asked:
                requests.append(request)
                found = curves(point.member(request))
                states[request.member] = request.steps, "done"
                rows += [(request.member, *at, y) for at, y in found.stack().items()]
        due = measure.due(point, tables, requests, None, True) if measured else {}
        for name in measured:
            measurements.setdefault(name, []).extend(chain[0] | row for row in due[name].rows())
        chains.append(chain)
        metrics += rows
    header = {"page": sweep.page, "name": "rehearsal", "size": "plain"}
    of_a_run = {"header": header, "finished": True, "notes": [], "path": Path("rehearsal")}
    return tables_of(
        chains, metrics, states, measurements, sweep.axes, cases=sweep.cases, **of_a_run
    )


def at_the_end(member, **scores):
    """Curves that start at 0."""
    return pd.DataFrame([dict.fromkeys(scores, 0.0), scores], [0, member.train.steps], dtype=float)
