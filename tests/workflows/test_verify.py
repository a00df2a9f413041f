import json
import shutil
from pathlib import Path

import jsonschema
import pandas as pd
import pytest
from helpers import COMPLAINTS, ROOT, run_cli, write_file

import promptreg as pr
from promptreg.storage.verdict import VerdictRecord

BASELINE, CANDIDATE, SUITE = "work/prompts/v3.0.0.md", "work/prompts/v3.1.0.md", "work/suite.yaml"
SCHEMA = json.loads((ROOT / "docs/verdict.schema.json").read_text())


@pytest.fixture(autouse=True)
def _copy_example():
    shutil.copytree(COMPLAINTS, "work")


def test_saved_verdict_is_strict_json_matches_schema_and_round_trips():
    verdict = pr.gate(BASELINE, "work/prompts/v3.0.1.md", SUITE)
    data = json.loads(verdict.save("out/verdict.json").read_text(encoding="utf-8"), parse_constant=pytest.fail)
    jsonschema.validate(data, SCHEMA)
    assert list(data["candidate"]["files"]) == ["../work/prompts/v3.0.1.md"]
    loaded = pr.Verdict.load("out/verdict.json")
    assert str(loaded) == str(verdict)
    pd.testing.assert_frame_equal(loaded.cases, verdict.cases)
    assert run_cli("verify", "out/verdict.json").returncode == 1


def test_published_schema_matches_verdict_record():
    assert VerdictRecord.model_json_schema() == SCHEMA, "run `make schema`"


def test_verify_accepts_moved_directory_and_crlf_line_endings():
    pr.gate(BASELINE, CANDIDATE, SUITE).save("work/verdict.json")
    write_file(CANDIDATE, Path(CANDIDATE).read_bytes().replace(b"\n", b"\r\n"))
    Path("work").rename("moved")
    assert run_cli("verify", "moved/verdict.json").returncode == 0


@pytest.mark.parametrize("file", [BASELINE, CANDIDATE, SUITE, "work/cases.yaml", "work/answer.schema.json"])
def test_verify_exits_2_when_a_hashed_file_changes(file):
    verdict = pr.gate(BASELINE, CANDIDATE, SUITE)
    write_file(file, Path(file).read_bytes() + b" ")
    verdict.save("verdict.json")
    result = run_cli("verify", "verdict.json")
    assert (result.returncode, Path(file).name in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("make_verdict", "expected_text"),
    [
        (lambda: pr.gate(BASELINE, CANDIDATE, SUITE, select="smoke"), "select"),
        (lambda: pr.gate(BASELINE, CANDIDATE, SUITE, k=1), "k=1"),
        (lambda: pr.gate(BASELINE, pr.Prompt.load(CANDIDATE).replace(temperature=1), SUITE), "file"),
        (lambda: (pr.gate(BASELINE, CANDIDATE, SUITE), Path(CANDIDATE).unlink())[0], "v3.1.0.md"),
    ],
)
def test_verify_exits_2_for_partial_or_unverifiable_verdict(make_verdict, expected_text):
    make_verdict().save("verdict.json")
    result = run_cli("verify", "verdict.json")
    assert (result.returncode, expected_text in result.stderr) == (2, True)


def test_verify_accepts_candidate_saved_over_the_baseline_file():
    baseline = pr.Prompt.load(BASELINE)
    pr.Prompt.load(CANDIDATE).save(BASELINE)
    pr.gate(baseline, BASELINE, SUITE).save("verdict.json")
    assert run_cli("verify", "verdict.json").returncode == 0


def test_verify_detects_change_in_module_imported_by_target_function():
    write_file("wording.py", "WORD = 'ok'")
    write_file("app.py", "def answer(text):\n    import wording\n    return wording.WORD")
    write_file("cases.csv", "input,expected\nhi,ok")
    assert run_cli("gate", "app:answer", "app:answer", "--suite", "cases.csv", "--out", "verdict.json").returncode == 0
    assert run_cli("verify", "verdict.json").returncode == 0
    write_file("wording.py", "WORD = 'no'")
    assert "wording.py" in run_cli("verify", "verdict.json").stderr
