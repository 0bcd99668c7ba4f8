import csv
import gzip
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from emergence_jax.errors import UsageError
from emergence_jax.files import text
from emergence_jax.files.tables import read_table, write_csv

HEADER = ["x1", "x2", "t"]
ROWS = [["007", "NA", "café"], ["7", "null", "=b"], ["1.0", "NA", "#c"], ["7", "<b>", "café"]]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
COLUMNS = {name: [record[name] for record in RECORDS] for name in HEADER}
PLAIN = "".join(",".join(row) + "\n" for row in [HEADER, *ROWS])

FORMS = {
    "plain": PLAIN,
    "semicolons": PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", " | "),
    "spaces": PLAIN.replace(",", "   "),
    "quoted": "\n".join(", ".join(f'"{cell}"' for cell in row) for row in [HEADER, *ROWS]),
    "windows line ends": PLAIN.replace("\n", "\r\n"),
    "old mac line ends": PLAIN.replace("\n", "\r"),
    "blank rows": "\n" + PLAIN.replace("\n", "\n\n,,\n  \n"),
    "title": "My data\n" + PLAIN,
    "padded title": "My data,,\nExported,2024-05-01,\n,,\n" + PLAIN,
    "title with a comma": "My data, second try\n" + PLAIN.replace(",", ";"),
    "stated separator": "sep=;\n" + PLAIN.replace(",", ";"),
    "trailing separator": PLAIN.replace("\n", ",\n"),
    "empty first column": "," + PLAIN.replace("\n", "\n,"),
    "comments": "# made by a script\n" + PLAIN + "# the end\n",
    "two files joined": PLAIN.replace("\n1.0", "\nx1,x2,t\n1.0"),
    "pandas index": "".join(f"{i or ''},{line}\n" for i, line in enumerate(PLAIN.split())),
    "joined with a mark": PLAIN.replace("\n1.0", "\n\ufeffx1,x2,t\n1.0"),
    "R's row numbers": "x1 x2 t\n" + "\n".join(f"{i} {' '.join(r)}" for i, r in enumerate(ROWS, 1)),
    "decomposed accents": PLAIN.replace("é", "e\u0301"),
    "json": json.dumps(RECORDS, indent=1),
    "json lines": "\n\n".join(map(json.dumps, RECORDS)),
    "json rows": json.dumps([HEADER, *ROWS]),
    "json columns": json.dumps(COLUMNS),
    "json indexed columns": json.dumps({k: dict(enumerate(v)) for k, v in COLUMNS.items()}),
    "json split": json.dumps({"columns": HEADER, "index": [0, 1, 2, 3], "data": ROWS}),
    "json table": json.dumps({"schema": {}, "data": [{"index": 0} | r for r in RECORDS]}),
    "json wrapped": json.dumps({"version": 1, "rows": RECORDS}),
    "json numbers": json.dumps(RECORDS).replace('"7"', "7").replace('"1.0"', "1.0"),
    "json rows with lists": json.dumps([["x", "t"], *([row[:2], row[2]] for row in ROWS)]),
    "json split with lists": json.dumps(
        {"columns": ["x", "t"], "data": [[row[:2], row[2]] for row in ROWS]}
    ),
    "json lists": json.dumps([{"x": row[:2], "t": row[2]} for row in ROWS]),
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "table"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path)

    return read


def as_columns(table):
    return dict(zip(table.header, map(list, table.columns), strict=True))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_the_same(read, form):
    assert as_columns(read(FORMS[form])) == COLUMNS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_every_encoding_reads_the_same(read, encoding):
    assert as_columns(read(PLAIN.encode(encoding))) == COLUMNS


def test_parquet(tmp_path):
    pq.write_table(pa.table(COLUMNS | {"n": [1, 2, None, 4]}), tmp_path / "t.parquet")
    assert as_columns(read_table(tmp_path / "t.parquet")) == COLUMNS | {"n": ["1", "2", "", "4"]}


def test_rows_are_numbered_by_their_line(read):
    assert read('Title\n\na,b\n1,"x\ny"\n\n2,z\n').row_numbers == [4, 7]


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ("Results, May\n\nn,y\n1,2\n2,8\n", 3),
        ("Results, May\nn,y\n1,2\n2,8\n", 2),
        ("Results, week 3\nBy Ann, 2024-05-01\nn,y\nann,tall\nbob,old\ncy,shy\n", 3),
        *((f"{title}\nn y\n1 2\n2 8\n", 2) for title in ("My title", "my title")),
        ("# results,may\nn,y\n" + "a,x\nb,z\n" * 5, 2),
        ("Edge list, v2\nn,y\na,x\nb,x\n", 2),
        ("n, the y\nann,tall\nbob,old\ncy,shy\n", 1),
        ("n,y\n\nann,NA\nbob,1\ncy,2\n", 1),
    ],
)
def test_a_title_as_wide_as_the_table_needs_the_headers_row(read, tmp_path, content, row):
    with pytest.raises(UsageError, match=r"row 1 could be a title or the header.*--header ROW"):
        read(content)
    table = read_table(tmp_path / "table", header=row)
    assert table.header[0] == "n"
    assert len(table) == len(list(filter(None, content.splitlines()[row:])))


def test_a_header_that_stands_apart_is_no_title(read):
    assert read("from, to\nann,tall\nbob,short\ncy,old\n").header == ["from", "to"]
    assert read("from,to\n\nann,tall\nbob,short\ncy,old\n").header == ["from", "to"]


WORDS = "who,what\nann,tall\nbob,short\ncy,old\n"


TITLES = [
    "Results, week 3\n",
    "Results, week 3\n\n",
    "Results, week 3, final\n",
    "Results, week 3\nBy Ann, 2024-05-01\n",
    "# Results, week 3\n",
]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("title", TITLES)
def test_a_title_above_words_that_never_repeat(read, title, separator):
    content = title + WORDS.replace(",", separator)
    if separator == "," and not title.startswith("#"):  # The title then has cells too.
        with pytest.raises(UsageError, match="could be a title or the header"):
            read(content)
    else:
        assert as_columns(read(content)) == as_columns(read(WORDS))


def test_titles_do_not_choose_the_separator(read):
    assert read("Results, May\nBy Ann, Bob\nn;y\n1;2,5\n2;8,5\n").numbers("y") == [2.5, 8.5]


@pytest.mark.parametrize(
    "content",
    [
        "a,b\n\nu,p\n\nann,tall\n\nv,q\n\nw,q\n",
        "a,b\nu,q\n\nann,tall\nv,q\nw,q\n",
        "a b\nu p\nann tall\nv q\nw q\n",
        'a,b\n"u, v",p\nann,tall\nv,q\nw,q\n',
        "a,b\n#u,p\nann,tall\nv,q\nw,q\n",
        "a, b\nann,tall\nu,q\nv,q\nw,q\n",
        "a,b,t\nann,tall,\nu,q,\nv,q,\nw,q,\n",
    ],
)
def test_a_row_of_rare_words_is_not_taken_for_the_header(read, content):
    table = read(content)
    assert (table.header[:2], len(table)) == (["a", "b"], 4)


def test_a_doubtful_title_is_refused_unless_the_names_are_expected(read, tmp_path):
    with pytest.raises(UsageError, match=r"row 1 could be a title or the header.*--header ROW"):
        read("Results, May\n" + WORDS)
    assert read_table(tmp_path / "table", ["Who", "what"]).header == ["who", "what"]
    assert read_table(tmp_path / "table", header=2).header == ["who", "what"]
    assert read_table(tmp_path / "table", header=1).header == ["Results", "May"]


def test_the_names_that_pandas_gives_are_a_header(read):
    assert read(pd.DataFrame([[3, 1, 4], [0, 5, 2]]).to_csv(index=False)).column("2") == ["4", "2"]
    split = pd.DataFrame({"a": ["a", "b"], "n": [1, 2]}).to_json(orient="split")
    assert as_columns(read(split)) == {"a": ["a", "b"], "n": ["1", "2"]}


def test_a_no_break_space_is_a_space(read):
    for content in ("who\tn\nAnn\xa0Lee\t1\n", json.dumps([{"who": "Ann\xa0Lee"}])):
        assert read(content).column("who") == ["Ann Lee"]


def test_a_named_index_comes_first_in_parquet_too(read):
    assert read(pd.DataFrame(COLUMNS).set_index("x1").to_parquet()).header == HEADER


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN + "a,b\n", "row 6 has 2 cells"),
        (PLAIN + "a,b,c,d\n", "row 6 has 4 cells"),
        ("a,b,c\n1,2\n3,4\n5,6\n", "row 2 has 2 cells"),
        ("a,b\n1,2,3\n4,5,6\n7,8,9\n", "row 2 has 3 cells"),
        (PLAIN + 'a,b,"c\nd,e,f\n', "row 6 opens a quote"),
        (PLAIN + 'a,b,"c\nd,e,"f"\n', "row 6 opens a quote"),
        ("1,2\n3,4\n", "row 1 looks like data"),
        ("a,b\nc,b\na,d\n", "row 1 looks like data"),
        ("[[1, 2], [3, 4]]", "row 1 looks like data"),
        ("Who,What\n\nzed,odd\n" + "ann,tall\nbob,old\n" * 4, "title or the header"),
        ('{"columns": ["a", "b"], "data": [[1, 2], [3]]}', "a cell for it in each row"),
        ('{"columns": ["a", "a"], "data": [[1, 2]]}', "a name for each column"),
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ('{"a": 1}\n{"a": }', "line 2"),
        ('[{"a": 1}, 3]', "row 2"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0), "not plain text"),
        (b"PAR1 nothing PAR1", "not sound Parquet"),
    ],
)
def test_a_broken_table_is_named(read, content, message):
    with pytest.raises(UsageError, match=message):
        read(content)


def test_missing_and_oversized_files(read, tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="Cannot read"):
        read_table(tmp_path / "absent.csv")
    monkeypatch.setattr(text, "MAX_BYTES", 10)
    with pytest.raises(UsageError, match="over the limit"):
        read(PLAIN)


@pytest.mark.parametrize(
    "cells",
    ["1234.5 -2 1e6", "1234,5 −2 1000000", "1,234.5 -2 1,000,000", "1.234,5 -2 1.000.000"],
)
def test_numbers_in_either_convention(read, cells):
    table = read("x;y\n" + "".join(f"a;{cell}\n" for cell in cells.split()))
    assert table.numbers("Y") == [1234.5, -2, 1e6]


def test_an_ambiguous_number_is_not_guessed(read):
    table = read("x;y\na;553\nb;1,155\n")
    with pytest.raises(UsageError, match=r"row 3.*could be 1155 or 1\.155"):
        table.numbers("y")
    assert table.numbers("y", ",") == [553, 1.155]


def test_written_text_is_no_formula_and_reads_back(tmp_path):
    cells = ["=1+1", "+a", "-ing", "@x", "'=y", "'z", "-3", "-1.5e-3"]
    write_csv(tmp_path / "t.csv", ["=a", "b", "c"], [(cell, -2, float("nan")) for cell in cells])
    header, *rows = csv.reader((tmp_path / "t.csv").read_text().splitlines())
    assert header[0] == "'=a"
    assert [row[0] for row in rows] == ["'" + cell for cell in cells[:5]] + cells[5:]
    assert rows[0][1:] == ["-2", ""]
    assert read_table(tmp_path / "t.csv").column("=a") == cells
