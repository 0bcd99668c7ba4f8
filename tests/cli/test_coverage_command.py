import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from emergence_jax.cli import main

# 007 and NA agree in two contexts. 7 is another token, which disagrees with both.
TRAIN = "who,verb,t\n007,a,p\n007,b,q\n007,c,=r\nNA,a,p\nNA,b,q\n7,a,s\n7,d,u\n"
TEST = "who,verb,t\nNA,c,=r\n7,c,v\nnull,a,p\n"


@pytest.fixture
def coverage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*flags, train=TRAIN, test=TEST):
        Path("train").write_text(train)
        Path("test").write_text(test)
        out = [] if "--out" in flags else ["--out", "out.csv"]
        return main(["coverage", "train", "test", *out, *flags])

    return run


def written(name="out.csv"):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def tagged(table):
    rows = [[f"<{cell}>" for cell in line.split(",")] for line in table.split()[1:]]
    items = [{"input_text": a + b, "target_text": f"{a}{b}<bridge>{t}</a>"} for a, b, t in rows]
    return json.dumps(items)


def test_one_row_for_each_test_row(coverage, capsys):
    assert coverage("--json", "--by", "verb") == 0
    rows = [(row["row"], row["cutoff"], row["implied_answer"]) for row in written()]
    assert rows == [("2", "2", "'=r"), ("3", "0", ""), ("4", "0", "")]
    at_2 = json.loads(capsys.readouterr().out)["coverage"][1]
    assert (at_2["covered"], at_2["implied_right"]) == (1, 1)
    assert at_2["share_by"] == {"a": 0, "c": 0.5}


@pytest.mark.parametrize(
    "files",
    [
        {"test": "who,verb\nNA,c\n7,c\nnull,a\n"},
        {"test": "note,Verb,Who\nx,c,NA\ny,c,7\nz,a,null\n"},
        {"test": "first,second\nNA,c\n7,c\nnull,a\n"},
        {"test": "Held out,May\nwho,verb\nNA,c\n7,c\nnull,a\n"},
        {
            "train": "answer,who,verb\n"
            + "\n".join("{2},{0},{1}".format(*row.split(",")) for row in TRAIN.split()[1:])
        },
        {"train": tagged(TRAIN), "test": tagged(TEST)},
        {
            "train": "text,t\n" + "\n".join(r.replace(",", " ", 1) for r in TRAIN.split()[1:]),
            "test": "text\nNA c\n7 c\nnull a\n",
        },
    ],
)
def test_other_layouts_give_the_same_cutoffs(coverage, files):
    assert coverage(**files) == 0
    assert [row["cutoff"] for row in written()] == ["2", "0", "0"]


def test_training_rows_among_the_test_rows_are_set_apart(coverage, capsys):
    assert coverage("--json", "--by", "verb") == 0
    clean = json.loads(capsys.readouterr().out)
    leaky = TEST + "007,a,p\n007,b,other\n7,d,\n007,a,p\n"
    assert coverage("--json", "--by", "verb", test=leaky) == 0
    assert json.loads(capsys.readouterr().out) == clean | {"n_set_apart": 4, "n_contradicted": 1}
    rows = [(row["cutoff"], row["implied_answer"], row["set_apart"]) for row in written()]
    assert rows[:2] == [("2", "'=r", "False"), ("0", "", "False")]
    assert rows[3:] == [("", "", "True")] * 4
    assert coverage("--explain", "6", test=leaky) == 0
    printed = capsys.readouterr().out
    assert "7 training rows, 3 test rows" in printed
    assert "4 more test rows (the first is row 5), 1 with another answer" in printed
    assert "007 b, set apart\n  That is training row 3" in printed


def test_explains_and_suggests(coverage, capsys):
    train = TRAIN + "007,e,w\n"
    assert coverage("--explain", "2", "--suggest-out", "ask.csv", train=train) == 0
    printed = capsys.readouterr().out
    assert "At who, swap [NA] for [007]: 007 c" in printed
    assert "_ b -> q  (training rows 6 and 3)" in printed
    assert coverage("--suggest", "1", "--k", "3", "--suggest-out", "ask.csv", train=train) == 0
    assert written("ask.csv") == [{"who": "NA", "verb": "e", "t": ""}]


def test_notes_likely_slips(coverage, capsys):
    assert coverage(test=TEST + "na,a,p\n") == 0
    notes = capsys.readouterr().err
    assert "'NA' and 'na' count as two tokens" in notes
    assert "position: 2 (the first is row 4)" in notes


def test_a_row_of_units_is_noted(coverage, capsys):
    assert coverage(train="a,b,t\nm,s,kg\n1,2,3\n2,2,4\n1,3,4\n", test="a,b\n2,3\n") == 0
    notes = capsys.readouterr().err
    assert "Training row 2 alone has no numbers" in notes
    assert "Test row 2 alone has no numbers" not in notes


def test_index_sets_limit_the_swaps(coverage):
    for index_set, cutoff in [("who", "2"), ("1", "2"), ("2", "0")]:
        assert coverage("--index-sets", index_set) == 0
        assert written()[0]["cutoff"] == cutoff


@pytest.mark.parametrize(
    ("flags", "files", "message"),
    [
        ([], {"train": TRAIN + "007,b,z\n"}, "row 3 and row 9"),
        ([], {"train": TRAIN + "007,z\n"}, "row 9 has 2 cells"),
        ([], {"train": TRAIN + "007,z,\n"}, "row 9 has no answer"),
        ([], {"test": TEST + ",a,p\n"}, "row 5: 'who' is empty"),
        ([], {"test": TRAIN}, "All 7 test rows have the input of a training row"),
        ([], {"test": "who,t\nNA,p\n"}, "no column 'verb'"),
        ([], {"test": "NA,c\n7,d\n"}, "no header"),
        (["--answer", "tt"], {}, "Did you mean 't'"),
        (["--index-sets", "1,2"], {}, "not all"),
        (["--explain", "1"], {}, "rows 2 to 4"),
        (["--max-k", "0"], {}, "largest k"),
        (["--out", "train"], {}, "would replace"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(coverage, capsys, flags, files, message):
    assert coverage(*flags, **files) == 2
    assert message in capsys.readouterr().err
    assert not Path("out.csv").exists()
    assert Path("train").read_text() == files.get("train", TRAIN)


def test_loads_no_heavy_library(tmp_path):
    (tmp_path / "t.csv").write_text(TRAIN)
    (tmp_path / "u.csv").write_text(TEST)
    script = (
        "import sys; from emergence_jax.cli import main\n"
        "assert main(['coverage', *sys.argv[1:]]) == 0\n"
        "heavy = {'jax', 'jaxtyping', 'matplotlib', 'networkx', 'numba', 'pandas', 'pyarrow'}\n"
        "assert not heavy & set(sys.modules), heavy & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script, tmp_path / "t.csv", tmp_path / "u.csv"], check=True
    )


def test_says_how_each_file_was_read(coverage, capsys):
    assert coverage(train="Verbs\n" + TRAIN.replace(",", ";")) == 0
    assert capsys.readouterr().err.splitlines()[0] == (
        "read train: text with semicolons, UTF-8, header in row 2; inputs who, verb -> t; rows: 7"
    )


def test_files_without_a_header(coverage, capsys):
    train, test = (table.partition("\n")[2] for table in (TRAIN, TEST))
    spaced = [table.replace(",", " ", 1) for table in (*train.split(), *test.split())]
    for files in [(train, test), ("\n".join(spaced[:7]), "NA c\n7 c\nnull a\n")]:
        assert coverage(train=files[0], test=files[1]) == 2
        assert "--header none" in capsys.readouterr().err
        assert coverage("--header", "none", train=files[0], test=files[1]) == 0
        assert [row["cutoff"] for row in written()] == ["2", "0", "0"]
    assert coverage("--test-header", "none", test=test) == 0
    assert len(written()) == 3


def test_a_name_that_is_also_a_token_is_settled_by_both_files(coverage):
    assert coverage(train=TRAIN.replace("verb", "a"), test=TEST.replace("verb", "a")) == 0
    assert [row["cutoff"] for row in written()] == ["2", "0", "0"]


@pytest.mark.parametrize(("name", "kind"), [("index", int), ("Index", float)])
def test_the_row_numbers_of_reset_index_are_no_input(coverage, name, kind):
    train, test = (
        "".join(f"{kind(i) or name},{line}\n" for i, line in enumerate(table.split()))
        for table in (TRAIN, TEST)
    )
    assert coverage(train=train, test=test) == 0
    assert [row["cutoff"] for row in written()] == ["2", "0", "0"]


def lists_of(texts, answers=""):
    rows = [{"x": text.split()} for text in texts]
    return json.dumps([row | {"t": t} for row, t in zip(rows, answers, strict=False)] or rows)


SHORT_AND_LONG = ["a", "a f", "b f", "a g", "a f u", "a f v", "a f w", "b f u", "b f v"]
ASKED = ["b f w", "b g", "a", "b", "a f u u"]


@pytest.mark.parametrize(
    "files",
    [
        {"train": lists_of(SHORT_AND_LONG, "zmmnpqrpq"), "test": lists_of(ASKED)},
        {
            "train": "x,t\n"
            + "\n".join(map(",".join, zip(SHORT_AND_LONG, "zmmnpqrpq", strict=True))),
            "test": "x\n" + "\n".join(ASKED),
        },
    ],
)
def test_inputs_of_mixed_length(coverage, capsys, files):
    assert coverage("--max-k", "3", "--explain", "3", "--suggest-out", "ask.csv", **files) == 0
    found = [(row["cutoff"], row["implied_answer"]) for row in written()]
    assert found == [("2", "r"), ("1", "n"), ("", ""), ("0", ""), ("0", "")]
    assert "inputs have 1 to 3 tokens" in capsys.readouterr().err
    assert coverage("--index-sets", "3", **files) == 0
    assert [row["cutoff"] for row in written()] == ["0", "0", "", "0", "0"]
