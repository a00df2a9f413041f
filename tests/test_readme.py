"""Run the code blocks of README.md."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from helpers import COMPLAINTS, ROOT, get_system_text, get_user_text, write_file

README = (ROOT / "README.md").read_text(encoding="utf-8")
CODE_BLOCKS = re.findall(r"^```(\w*)\n(.*?)^```$", README, re.MULTILINE | re.DOTALL)
SKIPPED_COMMANDS = ("pip install ", "make ")

requires_bash = pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")


def find_block(language, substring=""):
    [code] = [code for block_language, code in CODE_BLOCKS if block_language == language and substring in code]
    return code


def run_shell_block(code):
    """Run the lines in one shell with HOME in the working directory, and return each line's exit code."""
    home = Path("home").absolute()
    home.mkdir(exist_ok=True)
    exit_code_path = write_file(home / "exit_codes.txt", "")
    script = [f'promptreg() {{ {shlex.quote(sys.executable)} -m promptreg "$@"; }}']
    for line in code.splitlines():
        if line.strip() and not line.startswith(SKIPPED_COMMANDS):
            assert "OPENAI_BASE_URL=" not in line, "the block must use the loopback server"
            script += [line, f"echo $? >> {shlex.quote(str(exit_code_path))}"]
    subprocess.run(["bash", "-c", "\n".join(script)], env=os.environ | {"HOME": str(home)}, timeout=120, check=True)
    return list(map(int, exit_code_path.read_text(encoding="utf-8").split()))


def test_every_code_block_has_a_test():
    shell_blocks = [find_block("sh", command) for command in ("make demo", "promptreg init", "promptreg verify")]
    assert {code for _, code in CODE_BLOCKS} == {*shell_blocks, find_block("csv"), find_block("python")}


def test_make_targets_exist():
    assert all(line.startswith(SKIPPED_COMMANDS) for line in find_block("sh", "make demo").splitlines())
    documented = set(re.findall(r"(?:^|`)make ([\w-]+)", README, re.MULTILINE))
    defined = set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(encoding="utf-8"), re.MULTILINE))
    assert "demo" in documented
    assert documented <= defined


def test_python_block(capsys):
    shutil.copytree(COMPLAINTS, "data/complaints", ignore=shutil.ignore_patterns(".*"))
    namespace = {}
    try:
        exec(compile(find_block("python"), "README.md", "exec"), namespace)
    finally:
        plt.close("all")
    assert (len(namespace["flips"]), (namespace["flips"]["delta"] < 0).sum()) == (48, 14)
    assert namespace["verdict"].decision == "BLOCK"
    assert namespace["verdict"].usage.cached_samples > 0
    assert "BLOCK" in capsys.readouterr().out


@requires_bash
@pytest.mark.usefixtures("server")
def test_init_block(capfd):
    assert run_shell_block(find_block("sh", "promptreg init")) == [0, 0, 1]
    assert Path("home/project/prompts/suite.yaml").is_file()
    assert "BLOCK" in capfd.readouterr().out


@requires_bash
def test_gate_and_verify_block(server):
    server.generate = lambda body: "Billing" if "charged" in get_user_text(body) else "Supply"
    write_file("cases.csv", find_block("csv"))
    write_file("old.md", "Name the topic.")
    write_file("new.md", "Reply with the topic.")
    code = find_block("sh", "promptreg verify")
    assert run_shell_block(code) == [0, 0, 0]
    assert json.loads(Path("verdict.json").read_text(encoding="utf-8"))["decision"] == "PASS"
    assert {body["model"] for body in server.requests} == set(re.findall(r"\.md@(\S+)", code))
    assert {get_system_text(body) for body in server.requests} == {"Name the topic.", "Reply with the topic."}
