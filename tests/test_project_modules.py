"""Hashes cover the project modules that checks and function targets run."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import make_cases, run_cli, write_file

import promptreg as pr
from promptreg._utils.git import GitReader
from promptreg._utils.modules import is_library
from promptreg.suite.suite import read_suite

IMPORT_STYLES = [
    "from parts.word import WORD\ndef get_word(): return WORD",
    "lazy from parts.word import WORD\ndef get_word(): return WORD",
    "def get_word():\n    from parts import word\n    return word.WORD",
    "import importlib\ndef get_word(name='word'): return importlib.import_module('parts.' + name).WORD",
]


@pytest.fixture(autouse=True)
def _create_project(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    write_file("suite.yaml", "cases: [{input: a}, {input: b}]\nchecks: [{python: 'app.py:check_output'}]")
    write_file("parts/word.py", "WORD = 'ok'")
    write_file("constant.py", "def answer(case): return 'ok'")
    write_app(IMPORT_STYLES[0])
    yield
    for name in ("app", "parts", "parts.word", "constant", "unrelated"):
        sys.modules.pop(name, None)


def write_app(header):
    write_file(
        "app.py", header + "\ndef answer(case): return get_word()\ndef check_output(text): return text == get_word()"
    )


@pytest.mark.parametrize("header", IMPORT_STYLES)
@pytest.mark.parametrize("role", ["check", "target"])
def test_verify_rejects_verdict_after_helper_changes(header, role, server):
    write_app(header)
    make_cases(2).to_csv("cases.csv", index=False)
    write_file("p.md", "Sort it.")
    target, suite = ("p.md@m", "suite.yaml") if role == "check" else ("app:answer", "cases.csv")
    pr.gate(target, target, suite).save("v.json")
    write_file("parts/word.py", "WORD = 'no'")
    assert "word.py changed" in run_cli("verify", "v.json").stderr


@pytest.mark.parametrize("skips_bytecode", [False, True])
@pytest.mark.parametrize("source", ["WORD = 'no'", "WORD = 'ok'\nWORD = 'no'"])
def test_edit_before_first_use_is_refused_or_reloaded(monkeypatch, source, skips_bytecode):
    monkeypatch.setattr(sys, "dont_write_bytecode", skips_bytecode and "\n" not in source)
    app = importlib.import_module("app")
    write_file("parts/word.py", source)
    with pytest.raises(pr.InputError, match=r"parts\.word"):
        pr.run(app.answer, make_cases(1))
    with pytest.raises(pr.InputError, match=r"parts\.word"):
        pr.checks.python(app.check_output)
    importlib.reload(sys.modules["parts.word"])
    with pytest.raises(pr.InputError, match="of app"):
        pr.run(app.answer, make_cases(1))
    assert set(pr.run("app:answer", make_cases(1))["output"]) == {"no"}


def test_function_from_before_a_reload_is_refused():
    module = importlib.import_module("constant")
    old_function = module.answer
    write_file("constant.py", "def answer(case): return 'edited'")
    importlib.reload(module)
    with pytest.raises(pr.InputError, match="constant"):
        pr.run(old_function, make_cases(1))


def test_hashes_ignore_unrelated_modules():
    def get_hashes():
        return pr.run("app:answer", "suite.yaml")[["target_hash", "checks_hash"]].iloc[0].tolist()

    hashes = get_hashes()
    importlib.import_module(write_file("unrelated.py", "").stem)
    assert get_hashes() == hashes
    write_file("parts/word.py", "WORD = 'no'")
    assert not set(get_hashes()) & set(hashes)


@pytest.mark.parametrize("header", IMPORT_STYLES)
def test_suite_at_ref_runs_the_code_at_that_ref(header):
    write_app(header)
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments], check=True)
    path = Path("suite.yaml")
    original_hash = pr.Suite.load(path).hash
    write_file("parts/word.py", "WORD = 'edited'")
    assert not pr.run("constant:answer", path)["passed"].any()
    ref_suite = read_suite(path, GitReader("HEAD", path))
    assert ref_suite.hash == original_hash and pr.run("constant:answer", ref_suite)["passed"].all()
    assert sys.modules["parts.word"].WORD == "edited"


def test_renamed_function_is_reloaded_and_its_old_name_is_refused():
    pr.run("constant:answer", make_cases(1))
    write_file("constant.py", "def answer_again(case): return 'edited'")
    assert set(pr.run("constant:answer_again", make_cases(1))["output"]) == {"edited"}
    with pytest.raises(pr.InputError, match="constant"):
        pr.run("constant:answer", make_cases(1))


def test_project_under_the_python_prefix_is_not_a_library():
    assert not is_library(str(Path(sys.prefix, "src/app/helper.py")))
    assert all(is_library(module.__file__) for module in (subprocess, pytest, pr))
