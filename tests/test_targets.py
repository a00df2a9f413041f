import sys
from functools import partial

import pytest
from helpers import make_cases, write_file

import promptreg as pr


async def echo_async(text):
    return text


@pytest.mark.parametrize(
    ("target", "output"),
    [
        (str.upper, "C00"),
        (echo_async, "c00"),
        (lambda text, city, unit="km": f"{text} {city} {unit}", "c00 Oslo km"),
        (partial(lambda text, end: text + end, end="!"), "c00!"),
        (lambda text, expected="hidden", **rest: [expected, rest], '["hidden", {}]'),
        (lambda text: None, ""),
        (lambda text: pr.Reply("a", [{"name": "f", "arguments": {"n": 1}}]), '[tool call] f({"n": 1})\na'),
    ],
)
def test_function_target_receives_the_input_and_named_columns(target, output):
    assert list(pr.run(target, make_cases(1, City="Oslo"), k=1)["output"]) == [output]


@pytest.mark.parametrize("spec", ["target_app:answer", "target_app.py:answer"])
def test_function_target_is_imported_by_module_or_file(spec, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_file("target_app.py", "def answer(text):\n    return 'ok'\n")
    frame = pr.run(spec, make_cases(1), k=1)
    del sys.modules["target_app"]
    assert list(frame["passed"]) == [True]


@pytest.mark.parametrize(("spec", "model"), [("a@b.md", "m"), ("a@b.md@org/n:8b@2", "org/n:8b@2")])
def test_model_suffix_overrides_the_prompt_model(server, spec, model):
    write_file("a@b.md", "---\nmodel: m\n---\nHi")
    pr.run(spec, make_cases(1), k=1)
    assert [body["model"] for body in server.requests] == [model]


@pytest.mark.parametrize(
    ("target", "identifier"),
    [
        (lambda: "ok", "<lambda>"),
        (lambda text, city: "ok", "c00.*city"),
        (lambda text, expected: expected, "expected"),
        ("gone.md", "gone\\.md"),
        ("gone.md@", "gone\\.md@"),
        ("json:gone", "json:gone"),
        ("json:__name__", "json:__name__"),
        ("json:dumps@m", "@m"),
        (7, "Prompt"),
    ],
)
def test_invalid_target_raises_input_error(target, identifier):
    with pytest.raises(pr.InputError, match=identifier):
        pr.run(target, make_cases(1))
