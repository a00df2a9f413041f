import csv
import io
import random

import pytest
from helpers import get_user_text, write_file

import promptreg as pr


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", "\ufeffcity,expected\r\nOslo,Norway\r\n"),
        ("c.csv", "city;expected\nOslo;Norway"),
        ("c.csv", "My cases,\n\ncity, Expected ,\nOslo,Norway,\n,,\n"),
        ("c.csv", 'expected, city\nNorway, "Oslo"'),
        ("c.tsv", "city\texpected\nOslo\tNorway"),
        ("c.jsonl", '\n{"city": "Oslo", "expected": "Norway"}\n'),
        ("c.json", '[{"city": "Oslo", "expected": "Norway"}]'),
        ("c.jsonl", '[\n{"city": "Oslo", "expected": "Norway"}\n]'),
        ("c.YML", "cases:\n- {city: Oslo, expected: Norway}"),
    ],
)
def test_every_file_format_loads_the_same_case(name, text):
    cases = pr.Suite.load(write_file(name, text)).cases
    assert cases[["city", "expected"]].to_numpy().tolist() == [["Oslo", "Norway"]]


def test_cell_whitespace_is_preserved():
    assert pr.Suite.load(write_file("c.csv", "expected,input\nx,  indented ")).cases["input"][0] == "  indented "


def test_kind_is_normalized_for_letter_case_and_unicode_form():
    suite = pr.Suite.load(write_file("c.csv", "input,expected,kind\na,b,Cafe\u0301\nc,d,café"))
    assert {case.kind for case in suite} == {"café"}


def test_newline_in_a_cell_is_sent_to_the_model(server):
    pr.run(pr.Prompt("Hi", model="m"), write_file("c.csv", 'input,expected\r\n"top\r\nbottom",ok'), k=1)
    assert list(map(get_user_text, server.requests)) == ["top\nbottom"]


@pytest.mark.parametrize(
    ("column", "cell", "passing_output", "failing_output"),
    [
        ("checks", '"contains: red, ripe"', "red, ripe", "ripe red"),
        ("expected", '"[""a"", ""b""]"', "b", "c"),
        ("expected", '"{""n"": 2}"', '{"m": 1, "n": 2}', '{"n": 1}'),
        ("expected.ok", "TRUE", '{"ok": true}', '{"ok": false}'),
        ("expected", "007", "007", "7"),
    ],
)
def test_cell_accepts_every_form_of_check(column, cell, passing_output, failing_output):
    path = write_file("c.csv", f"input,{column}\nx,{cell}")
    assert [
        pr.run(lambda text, a=output: a, path, k=1)["passed"][0] for output in (passing_output, failing_output)
    ] == [True, False]


@pytest.mark.parametrize("seed", range(10))
def test_csv_round_trips(seed):
    rng = random.Random(seed)
    fragments = [*",;\t|\n\"' é東\\#\u2028\x0c", "NA", "007", "null", "input", "kind"]

    def generate_cell(column):
        return "x" * (column == "expected") + "".join(rng.choices(fragments, k=rng.randrange(5)))

    for _ in range(50):
        header = rng.sample(["input", "expected", "note"], 3)
        rows = [[generate_cell(column) for column in header] for _ in range(rng.randint(1, 30))] + [["a", "b", "c"]]
        preamble = rng.choice([[], [[]], [["My cases"], []], [["Group", "Support"]]])
        file, quoting = io.StringIO(), rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        writer = csv.writer(file, delimiter=rng.choice(",;\t|"), quoting=quoting, lineterminator="\n")
        writer.writerows([*preamble, header, *rows])
        text = file.getvalue().removesuffix(rng.choice(["", "\n"])).replace("\n", rng.choice(["\n", "\r\n", "\r"]))
        suite = pr.Suite.load(write_file("c.csv", text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))))
        actual = [{"input": case.input, "expected": case.expected, **case.variables} for case in suite]
        assert actual == [dict(zip(header, row, strict=True)) for row in rows]


@pytest.mark.parametrize(
    ("name", "text", "identifier"),
    [
        ("c.csv", "id,input,expected\na,b,c\nd,e", "row 3: .*2"),
        ("c.csv", "id,input,expected\na,b,c,d", "row 2: .*4"),
        ("c.csv", 'input,expected\n"a,b\nc,d', "row 2: "),
        ("c.csv", "input,Input,expected\na,b,c", "row 1: .*input"),
        ("c.csv", "input,expected\na,", "row 2: .*expected"),
        ("c.csv", "input,expected,tier\na,b,blok", "row 2: .*blok.*block"),
        ("c.csv", "input,expected,expected.n\na,b,c", "row 2: .*expected\\.n"),
        ("c.csv", "id,input,expected\nrefund,a,b\nrefund,c,d", "row 3: .*refund.*row 2"),
        ("c.yaml", '- {id: 7, input: a, expected: b}\n- {id: "7", input: c, expected: d}', "line 2: .*'7'"),
        ("c.yaml", "- expected: a", "line 1: .*input"),
        ("c.csv", "input,expected\n", ""),
        ("c.csv", "input,expected\n,a\n,b", "row 2: .*input"),
        ("c.csv", "input,expected,kind\na,b,must_stop\nc,d,Must stop.", "row 3: .*Must stop\\..*row 2"),
        ("c.csv", b"input,expected\ncaf\xe9,b", "line 2: .*UTF-8"),
        ("c.xlsx", "input,expected", ""),
        ("c.pdf", "", "CSV"),
    ],
)
def test_invalid_case_file_raises_suite_error_before_any_request(server, name, text, identifier):
    with pytest.raises(pr.SuiteError, match=f"{name}.*{identifier}"):
        pr.run(pr.Prompt("Hi", model="m"), write_file(name, text))
    assert not server.requests


def test_generated_case_ids_are_stable_under_reordering_and_insertion():
    rows = ["a,1,a", "a,2,x", "b,1,b", "b,1,x", "b,1,x"]
    base, cand = (
        pr.run(str.strip, write_file("c.csv", "\n".join(["input,n,expected", *lines])), k=1)
        for lines in (rows, ["new,1,x", *reversed(rows)])
    )
    assert pr.diff(base, cand)["change"].value_counts().to_dict() == {"same": 5, "added": 1}
