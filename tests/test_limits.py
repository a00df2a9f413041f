"""Each limit rejects its input early, verified in a process with limited memory and CPU time."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import get_user_text, make_cases, write_file

import promptreg as pr
from promptreg._utils import files

RESOURCE_LIMITED_MAIN = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (768 << 20, 768 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (15, 15))
from promptreg.cli import main
main()
"""
requires_rlimit = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")


def get_rejection_message(suite="cases.csv", prompt="Hi.", *options):
    write_file("cases.csv", "input,expected\na,b\n")
    write_file("p.md", f"---\nmodel: m\n---\n{prompt}")
    command = [sys.executable, "-c", RESOURCE_LIMITED_MAIN, "run", "p.md", "--suite", suite, "--dry-run", *options]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
    process = subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment)
    assert process.returncode == 2, process.stderr
    return process.stderr


@requires_rlimit
def test_oversized_file_is_rejected_without_reading():
    with Path("huge.csv").open("wb") as file:
        file.truncate(files.MAX_FILE_BYTES + 1)
    assert re.search(r"huge\.csv.*1 GiB", get_rejection_message("huge.csv"))


@requires_rlimit
def test_size_limit_applies_to_a_pipe(monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor), os.fdopen(write_descriptor, "wb", buffering=0) as pipe:
        pipe.write(b"x" * 100)
        with pytest.raises(pr.InputError, match=f"/dev/fd/{read_descriptor}.*GiB"):
            files.FileReader().read_bytes_without_hashing(Path(f"/dev/fd/{read_descriptor}"))


EXPONENTIAL_ALIASES = "- &a0 [x]\n" + "".join(f"- &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
FILES = {
    "deep.yaml": ("[" * 10**6, "64"),
    "deep.json": ("[" * 10**6, "64"),
    "chain.yaml": ("- &a0 [x]\n" + "".join(f"- &a{n + 1} [*a{n}]\n" for n in range(999)), "64"),
    "aliases.yaml": (EXPONENTIAL_ALIASES, "100,000,000"),
    "keys.json": ("{" + "".join(f'"{n}": 1, ' for n in range(200_000)) + '"7": 1}', "'7'"),
    "k.yaml": ("cases: cases.csv\ntiers: {gate: {k: 1000000000}}", "1000"),
}


@requires_rlimit
@pytest.mark.parametrize("name", FILES)
def test_file_exceeding_a_parser_limit_is_rejected(name):
    text, identifier = FILES[name]
    message = get_rejection_message(write_file(name, text))
    assert name in message and identifier in message


@requires_rlimit
def test_oversized_k_is_rejected():
    assert "1000" in get_rejection_message("cases.csv", "Hi.", "-k", "1000000000").replace(",", "")


def make_growth_template(start, step):
    return f"{{% set n = namespace(v={start}) %}}{{% for _ in range(99) %}}{{% set n.v = {step} %}}{{% endfor %}}"


TEMPLATES = {
    "output": ("{% for _ in range(99999) %}{{ 'x' * 99999 }}{% endfor %}", "characters"),
    "text *": ("{{ 'x' * 10**10 }}", "characters"),
    "list *": ("{{ 10**6 * ['x' * 10**6] }}", "characters"),
    "**": ("{{ 9 ** (9 ** 12) }}", "bits"),
    "loops": ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "calls"),
    "macros": ("{% macro f(n) %}{% if n %}{{ f(n-1) }}{{ f(n-1) }}{% endif %}{% endmacro %}{{ f(60) }}", "calls"),
    "doubling ~": (make_growth_template("'x'", "n.v ~ n.v"), "characters"),
    "doubling +": (make_growth_template("[1]", "n.v + n.v"), "characters"),
    "doubling blocks": ("{% set v = 'x' %}" + "{% set v %}{{ v }}{{ v }}{% endset %}" * 60, "characters"),
    "squaring": (make_growth_template("3", "n.v * n.v"), "bits"),
}


@requires_rlimit
@pytest.mark.parametrize("name", TEMPLATES)
def test_template_exceeding_a_limit_is_rejected(name):
    text, identifier = TEMPLATES[name]
    assert f"{identifier})" in get_rejection_message(prompt=text)


def test_template_limits_allow_ordinary_templates(server):
    server.generate = get_user_text
    text = (
        "{{ '-' * 3 }} {{ 2 ** 10 + 1.5 * 2 }} {{ input ~ '!' }} "
        "{% for n in range(4) | reverse if n %}{{ n }}/{{ loop.length }} {% endfor %}"
        "{% for _ in range(600) %}{% for _ in range(1000) %}{% endfor %}{% endfor %}"  # each case has its own budget
        "{% for n in [] %}{% else %}{{ dict(context=1).context }}{% endfor %}"
    )
    outputs = pr.run(pr.Prompt(text, model="m"), make_cases(2), k=1)["output"]
    assert list(outputs) == [f"--- 1027.0 {case}! 3/3 2/3 1/3 1" for case in ("c00", "c01")]
