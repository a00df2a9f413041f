"""A programming error propagates. It is never attributed to the user's files or to the server."""

import json
import sqlite3
import zipfile

import aiohttp
import numpy as np
import openpyxl
import pytest
from helpers import HttpResponse, make_cases, write_file

import promptreg as pr

PROMPT = pr.Prompt("Classify.", model="m")


def raise_type_error(*args, **kwargs):
    raise TypeError("injected bug")


@pytest.mark.parametrize(
    ("owner", "attribute"), [(sqlite3, "connect"), (aiohttp.ClientSession, "post"), (pr.Reply, "__post_init__")]
)
def test_bug_in_sampling_propagates(server, monkeypatch, owner, attribute):
    monkeypatch.setattr(owner, attribute, raise_type_error)
    with pytest.raises(TypeError, match="injected bug"):
        pr.run(PROMPT, make_cases(1))


def test_bug_in_a_built_in_check_propagates(monkeypatch):
    monkeypatch.setattr(pr.Reply, "data", property(raise_type_error))
    with pytest.raises(TypeError, match="injected bug"):
        pr.run(lambda text: "{}", pr.Suite([{"input": "a", "checks": {"json_schema": {"type": "object"}}}]))


def test_bug_in_workbook_reading_propagates(monkeypatch):
    openpyxl.Workbook().save("cases.xlsx")
    monkeypatch.setattr(openpyxl, "load_workbook", raise_type_error)
    with pytest.raises(TypeError, match="injected bug"):
        pr.Suite.load("cases.xlsx")


@pytest.mark.parametrize(
    "choices",
    [
        "text",
        [None],
        [{"message": "text"}],
        [{"message": {"content": ["text"]}}],
        [{"message": {"tool_calls": 7}}],
        [{"message": {"tool_calls": [{"function": {}}]}}],
    ],
)
def test_malformed_response_is_a_trial_error(server, choices):
    server.generate = lambda body: HttpResponse(200, {"choices": choices})
    [error] = pr.run(PROMPT, make_cases(1), k=1, max_calls=5)["error"]
    assert server.url in error


@pytest.mark.parametrize(
    "fields",
    [{"input": "a\ud83d"}, {"turns": ["a\ud83d"]}, {"fixtures": {"search": "a\ud83d"}}, {"note": "a\ud83d"}],
    ids=["input", "turns", "fixtures", "judged variable"],
)
def test_lone_surrogate_raises_suite_error_before_any_request(server, fields):
    case = {"id": "emoji", "input": "a", "checks": {"judge": "Is polite.", "model": "m"}} | fields
    with pytest.raises(pr.SuiteError, match=r"cases\.jsonl, line 1.*emoji.*U\+D83D"):
        pr.run(PROMPT, write_file("cases.jsonl", json.dumps(case)))
    assert server.requests == []


def test_lone_surrogate_in_tool_arguments_does_not_stop_the_conversation(server):
    call = {"id": "1", "function": {"name": "search", "arguments": '{"query": "\\ud83d"}'}}
    server.generate = lambda body: "ok" if len(body["messages"]) > 2 else {"message": {"tool_calls": [call]}}
    suite = pr.Suite([{"input": "a", "expected": "ok", "fixtures": {"search": "found"}}])
    assert pr.run(PROMPT, suite, k=1)["passed"].tolist() == [True]


def write_modified_workbook(modify_content=lambda content: content, **entry_attributes):
    """Write a valid workbook, then copy it with modified XML and modified ZIP directory entries."""
    workbook = openpyxl.Workbook()
    workbook.active.append(["input", "expected"])
    workbook.active.append(["a", "b"])
    workbook.active.column_dimensions["A"].width = 20
    workbook.save("valid.xlsx")
    assert len(pr.Suite.load("valid.xlsx")) == 1
    with zipfile.ZipFile("valid.xlsx") as source, zipfile.ZipFile("cases.xlsx", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, modify_content(source.read(name)))
            for attribute, value in entry_attributes.items():
                setattr(copy.getinfo(name), attribute, value)
    return "cases.xlsx"


@pytest.mark.parametrize(
    "modification",
    [
        pytest.param({"flag_bits": 1}, id="encrypted"),
        pytest.param({"compress_type": 9}, id="unsupported compression"),
        pytest.param({"modify_content": lambda xml: xml.replace(b"<col ", b'<col unknown="1" ')}, id="col attribute"),
    ],
)
def test_unreadable_workbook_raises_suite_error(modification):
    path = write_modified_workbook(**modification)
    with pytest.raises(pr.SuiteError, match=r"cases\.xlsx"):
        pr.Suite.load(path)


def run_check(check):
    return pr.run(lambda text: "{}", pr.Suite([{"input": "a"}], checks=[check]), k=1).iloc[0]


@pytest.mark.parametrize("value", ["text", 7, ["a"], None, {"type": "text"}, {"required": 7}], ids=repr)
def test_schema_reference_to_a_non_schema_is_a_trial_error(value):
    row = run_check({"json_schema": {"$ref": "#/default", "default": value}})
    assert row.isna()["passed"] and row["error"].startswith("json_schema:")


def test_python_check_with_an_array_reason_is_a_failure():
    row = run_check(lambda output: (False, np.array([1, 2])))
    assert not row["passed"] and "[1 2]" in row["failure"]


@pytest.mark.parametrize("result", [{(1, 2): 1}, 10**400], ids=["tuple key", "float overflow"])
def test_python_check_with_an_invalid_score_is_a_trial_error(result):
    row = run_check(lambda output: result)
    assert row.isna()["passed"] and row["error"].startswith("python:")
