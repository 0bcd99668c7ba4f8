"""Find the test items that pattern matching can reach from a training set.

TRAIN and TEST are CSV, TSV, JSON, JSON Lines or Parquet tables with a header and any words as
tokens, or JSON in the format of Chang et al. The answer is the column `answer` or else the last,
and TEST may lack it. An item's cutoff is the largest k that covers it, or 0.
"""

from __future__ import annotations

import argparse
import json
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from emergence_jax.errors import UsageError

if TYPE_CHECKING:
    from emergence_jax.theory.coverage import Analysis, Examples
    from emergence_jax.theory.coverage.analysis import Explanation, Suggestion

EXAMPLE = (
    "emergence coverage examples/countries_train.csv examples/countries_test.csv "
    "--max-k 3 --explain 2 --suggest 2"
)

_SHOWN = 8  # contexts printed for one substitution
_MOST_GROUPS = 40
_ANSWER_NAMES = ("label", "output", "target")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("train", type=Path, metavar="TRAIN")
    add("test", type=Path, metavar="TEST")
    add("--max-k", type=int, default=8, metavar="K", help="the largest k to try (default: 8)")
    add("--out", type=Path, metavar="FILE.csv", help="write one row for each test row")
    add("--answer", metavar="COLUMN", help="the answer's column (default: `answer`, or the last)")
    add("--inputs", metavar="A,B,C", help="the input's columns (default: all others)")
    add(
        "--index-sets",
        nargs="+",
        metavar="SET",
        help="where fragments may be swapped, by name or from 1, as in 1,2 3 (default: anywhere)",
    )
    add("--by", metavar="COLUMN", help="also give the coverage for each value of a test column")
    add("--explain", type=int, metavar="ROW", help="show why this row of TEST is covered")
    add("--suggest", type=int, metavar="N", help="list up to N inputs worth labelling next")
    add("--suggest-out", type=Path, metavar="FILE.csv", help="write them as a table to fill in")
    add("--k", type=int, help="the k to explain or to suggest for")
    add("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> None:
    from emergence_jax.files.tables import write_csv
    from emergence_jax.theory.coverage import Analysis, read_examples

    _check(args)
    inputs = [name.strip() for name in args.inputs.split(",")] if args.inputs else None
    train, test = read_examples(args.train, args.test, inputs=inputs, answer=args.answer)
    item = None if args.explain is None else _item(test, args.explain)
    groups = _groups(test, args.by)
    index_sets = args.index_sets and [_index_set(text, train.names) for text in args.index_sets]
    analysis = Analysis(train, test, max_k=args.max_k, index_sets=index_sets)
    for note in _notes(train, test, args.answer):
        print(f"note: {note}", file=sys.stderr)

    result = _summary(analysis, args.max_k, groups)
    lines = list(_summary_lines(analysis, result, index_sets))
    if item is not None:
        explanation = analysis.explain(item, args.k)
        result["explanation"] = _explanation_json(analysis, explanation)
        lines += ["", *_explanation_lines(analysis, item, explanation)]
    if args.suggest or args.suggest_out:
        k = args.k or analysis.next_k()
        suggestions = analysis.suggest(args.suggest or 10, k)
        result["suggestions"] = [vars(suggestion) | {"k": k} for suggestion in suggestions]
        lines += ["", *_suggestion_lines(suggestions, k)]
        if args.suggest_out:
            rows = [(*words, "") for suggestion in suggestions for words in suggestion.inputs]
            write_csv(args.suggest_out, [*train.names, train.answer_name], rows)
    if args.out:
        write_csv(args.out, *_cutoff_table(analysis))
    text = json.dumps(result, indent=1) if args.json else "\n".join(map(_printable, lines))
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def _check(args: argparse.Namespace) -> None:
    if args.suggest is not None and args.suggest < 1:
        raise UsageError(f"--suggest is {args.suggest}. Ask for at least 1 input.")
    if args.k is not None and not 1 <= args.k <= args.max_k:
        raise UsageError(f"--k is {args.k}. Choose one from 1 to --max-k, which is {args.max_k}.")
    used = [args.train, args.test]
    for path in filter(None, (args.out, args.suggest_out)):
        if path.resolve() in [other.resolve() for other in used]:
            raise UsageError(f"Writing {path} would replace a file in use. Choose another name.")
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is not a plain file. Name a file such as cutoffs.csv.")
        used.append(path)


def _item(test: Examples, row: int) -> int:
    numbers = [test.row_number(i) for i in range(len(test))]
    if row not in numbers:
        raise UsageError(
            f"--explain: row {row} of the test file is no test item. They stand in rows "
            f"{numbers[0]} to {numbers[-1]}, as in the column `row` that --out writes."
        )
    return numbers.index(row)


def _index_set(text: str, names: Sequence[str]) -> list[int]:
    places = {str(p + 1): p for p in range(len(names))} | {name: p for p, name in enumerate(names)}
    found = {places.get(part.strip(), -1) for part in text.split(",")}
    if -1 in found or len(found) == len(names):
        raise UsageError(
            f"--index-sets: {text!r} must list some, but not all, of the inputs "
            f"{', '.join(names)}, by name or by number from 1 to {len(names)}."
        )
    return sorted(found)


def _groups(test: Examples, column: str | None) -> dict[str, list[int]]:
    """The test items by a column's value. The format of Chang et al. has its own: `type`."""
    groups: dict[str, list[int]] = {}
    if table := test.table:
        name = column or ("type" if {"type", "input_text"} <= set(table.header) else None)
        for i, value in enumerate(table.column(name) if name else ()):
            groups.setdefault(value, []).append(i)
    if column and len(groups) > _MOST_GROUPS:
        raise UsageError(f"--by {column} has over {_MOST_GROUPS} values. Choose a coarser column.")
    return dict(sorted(groups.items()))


def _summary(analysis: Analysis, max_k: int, groups: dict[str, list[int]]) -> dict[str, Any]:
    import numpy as np

    answers = np.array(analysis.test.answers, object)
    rows = []
    for k in range(1, max_k + 1):
        covered = analysis.cutoff >= k
        judged = covered & (answers != "")
        right = np.array(analysis.implied(k), object)[judged] == answers[judged]
        row = {"k": k, "covered": int(covered.sum()), "share": covered.mean()}
        row["in_conflict"] = int(analysis.conflict(k).sum())
        row["implied_right"] = right.mean() if right.size else None
        rows.append(row | {"share_by": {name: covered[i].mean() for name, i in groups.items()}})
    return {"n_train": len(analysis.train), "n_test": len(analysis.test), "coverage": rows}


def _summary_lines(
    analysis: Analysis, summary: dict[str, Any], index_sets: Sequence[list[int]] | None
) -> Iterator[str]:
    train, test = analysis.train, analysis.test
    yield (
        f"{len(train):,} training rows, {len(test):,} test rows: "
        f"{', '.join(train.names)} -> {train.answer_name}"
    )
    if index_sets:
        sets = (",".join(train.names[p] for p in s) for s in index_sets)
        yield f"Swaps only at: {'; '.join(sets)}"
    rows = summary["coverage"]
    table = [["k", "covered", "share", "in conflict", "implied right", *rows[0]["share_by"]]]
    for row in rows:
        right = "-" if row["implied_right"] is None else f"{row['implied_right']:.1%}"
        counts = f"{row['covered']:,}", f"{row['share']:.1%}", f"{row['in_conflict']:,}"
        table.append(
            [str(row["k"]), *counts, right, *map("{:.1%}".format, row["share_by"].values())]
        )
    yield ""
    yield from _aligned(table, str.rjust)


def _notes(train: Examples, test: Examples, answer: str | None) -> Iterator[str]:
    """What is allowed, but is often a slip."""
    for name in train.names:
        if not answer and name.lower() in _ANSWER_NAMES:
            yield f"{name!r} is read as an input. If it is the answer, pass --answer."
    unknown: set[int] = set()
    for name, seen, asked in zip(train.names, map(set, train.columns), test.columns, strict=True):
        if not seen.issuperset(asked):
            unknown.update(i for i, word in enumerate(asked) if word not in seen)
        yield from islice(_lookalikes(name, seen.union(asked)), 1)
    yield from islice(_lookalikes(train.answer_name, {*train.answers, *test.answers}), 1)
    if unknown:
        yield (
            f"Test rows with a token that training never shows at its position: {len(unknown):,} "
            f"(the first is row {test.row_number(min(unknown))}). They are uncovered."
        )


def _lookalikes(name: str, words: set[str]) -> Iterator[str]:
    spellings: dict[str, str] = {}
    for word in sorted(words):
        plain = unicodedata.normalize("NFKC", word).casefold().rstrip(".")
        if plain and (other := spellings.setdefault(plain, word)) != word:
            yield f"In {name!r}, {other!r} and {word!r} count as two tokens."


def _explanation_lines(analysis: Analysis, item: int, explanation: Explanation) -> Iterator[str]:
    train, test, source = analysis.train, analysis.test, explanation.source
    words = " ".join(test[item])
    yield f"Test row {test.row_number(item)}: {words}, cutoff {analysis.cutoff[item]}"
    if source is None:
        yield "  No chain of substitutions at this k leads from it to a training input."
        return
    for number, step in enumerate(explanation.chain, 1):
        old, new = (" ".join(w[p] for p in step.index_set) for w in (step.before, step.after))
        names = ",".join(train.names[p] for p in step.index_set)
        yield f"  {number}. At {names}, swap [{old}] for [{new}]: {' '.join(step.after)}"
        yield f"     They agree in every common context ({len(step.evidence)}):"
        for a, b in step.evidence[:_SHOWN]:
            context = " ".join("_" if p in step.index_set else w for p, w in enumerate(train[a]))
            rows = f"training rows {train.row_number(a)} and {train.row_number(b)}"
            yield f"       {context} -> {train.answers[a]}  ({rows})"
        if len(step.evidence) > _SHOWN:
            yield f"       and {len(step.evidence) - _SHOWN} more, which --json lists"
    yield f"  That is training row {train.row_number(source)}, with answer {train.answers[source]}."
    if analysis.conflict(explanation.k)[item]:
        yield f"  At k = {explanation.k}, other chains end in other answers. This is the commonest."


def _explanation_json(analysis: Analysis, explanation: Explanation) -> dict[str, Any]:
    train, source = analysis.train, explanation.source
    chain = [
        vars(step)
        | {"index_set": [train.names[p] for p in step.index_set]}
        | {"evidence": [list(map(train.row_number, pair)) for pair in step.evidence]}
        for step in explanation.chain
    ]
    row, answer = (
        (None, None) if source is None else (train.row_number(source), train.answers[source])
    )
    return {"k": explanation.k, "chain": chain, "training_row": row, "answer": answer}


def _suggestion_lines(suggestions: Sequence[Suggestion], k: int) -> Iterator[str]:
    if not suggestions:
        yield f"No new input was found that would raise the coverage at k = {k}."
        return
    table = [["label", "covers", "if"]]
    for suggestion in suggestions:
        first, *others = map(" ".join, suggestion.inputs)
        if suggestion.chance is None:
            table.append([first, "?", "it turns out to match another fragment"])
        elif suggestion.needed:
            condition = f"it gives {', then '.join(suggestion.needed)}"
            table.append([first, str(suggestion.covers), f"{condition} ({suggestion.chance:.0%})"])
        else:
            table.append([first, str(suggestion.covers), "it gives any answer"])
        table += [[f"  with {words}", "", ""] for words in others]
    yield f"Worth labelling next, and the test rows that each would add at k = {k}:"
    yield from _aligned(table, str.ljust)


def _cutoff_table(analysis: Analysis) -> tuple[list[str], Iterable[Iterable[object]]]:
    test, ours = analysis.test, ["cutoff", "implied_answer", "conflict"]
    names, columns = list(test.names), list(test.columns)
    if any(test.answers):
        names, columns = [*names, test.answer_name], [*columns, test.answers]
    names = [f"test_{name}" if name in ("row", *ours) else name for name in names]
    rows = zip(
        map(test.row_number, range(len(test))),
        *columns,
        analysis.cutoff.tolist(),
        analysis.implied(),
        analysis.conflict().tolist(),
        strict=True,
    )
    return ["row", *names, *ours], rows


def _aligned(table: Sequence[Sequence[str]], justify: Callable[[str, int], str]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ("  ".join(map(justify, row, widths)).rstrip() for row in table)


def _printable(line: str) -> str:
    """Spells out control characters, so that a token cannot steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in line)
