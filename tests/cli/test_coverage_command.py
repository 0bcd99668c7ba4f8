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
        return main(["coverage", "train", "test", "--out", "out.csv", *flags])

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
    script = (
        "import sys; from emergence_jax.cli import main\n"
        "assert main(['coverage', sys.argv[1], sys.argv[1]]) == 0\n"
        "heavy = {'jax', 'jaxtyping', 'matplotlib', 'networkx', 'numba', 'pandas', 'pyarrow'}\n"
        "assert not heavy & set(sys.modules), heavy & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "t.csv"], check=True)
