from pathlib import Path

import pytest
from helpers import run_cli, write_file

GATE = "gate p.md p.md --suite c.csv"


@pytest.fixture(autouse=True)
def _create_project(server):
    write_file("p.md", "---\nmodel: m\n---\nSort it.")
    write_file("c.csv", "id,input,expected\na,hi,ok")
    Path("link.md").symlink_to("v.json")


@pytest.mark.parametrize(
    ("command_line", "expected_text"),
    [
        (f"{GATE} --suite=c.csv", "--suite takes one value"),
        ("run p.md --suite c.csv -k1 -k 2", "-k takes one value"),
        ("verify v.json --target p.md --target q.md", "--target takes one value"),
        (f"{GATE} -k gate=9,gate=1", "each tier once"),
        (f"{GATE} --out v.json --markdown ./v.json", "two reports"),
        (f"{GATE} --out v.json --markdown link.md", "two reports"),
    ],
)
def test_repeated_option_or_output_file_exits_2_without_requests(server, command_line, expected_text):
    result = run_cli(*command_line.split())
    assert (result.returncode, expected_text in result.stderr, server.requests) == (2, True, [])


def test_select_and_flags_may_be_repeated():
    assert run_cli(*f"{GATE} --select a --select gate --redact --redact".split()).returncode == 0
