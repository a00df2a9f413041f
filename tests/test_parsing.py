import json
import random

import pytest
import yaml
from helpers import get_user_text, write_file

import promptreg as pr
from promptreg._utils.parsing import dump_yaml, parse_json, parse_yaml

AMBIGUOUS_SCALARS = [
    "no",
    "007",
    "1.10",
    "1e3",
    "12:30",
    "2025-03-09",
    "0x1F",
    "1_000",
    "True",
    "NULL",
    "+1",
    ".inf",
    "東京",
]


@pytest.mark.parametrize("text", AMBIGUOUS_SCALARS)
def test_unquoted_yaml_scalar_is_not_implicitly_typed(server, text):
    server.generate = get_user_text
    frame = pr.run(pr.Prompt("{{ day }}", model="m"), write_file("c.yaml", f"- day: {text}\n  expected: {text}"), k=1)
    assert frame[["output", "passed"]].to_numpy().tolist() == [[text, True]]


def test_list_variable_is_passed_whole_to_one_case():
    frame = pr.run(lambda toppings: toppings, write_file("c.yaml", "- {toppings: [ham, egg], expected: x}"), k=1)
    assert list(frame["output"]) == ['["ham", "egg"]']


def test_yaml_merge_key_supplies_missing_fields():
    cases = pr.Suite.load(write_file("c.yaml", "- &a {input: a, expected: x}\n- {<<: *a, input: b}")).cases
    assert cases[["input", "expected"]].to_numpy().tolist() == [["a", "x"], ["b", "x"]]


def generate_data(rng, depth=3):
    kind = rng.randrange(4 if depth else 2)
    if kind == 0:
        return rng.choice([None, True, False, rng.randint(-99, 99), rng.randint(-99, 99) / 4])
    if kind == 1:
        return "".join(rng.choices([*AMBIGUOUS_SCALARS, *" \n\t:#-'\"{[&*", "null", "7"], k=rng.randrange(4)))
    items = [generate_data(rng, depth - 1) for _ in range(rng.randrange(4))]
    return items if kind == 2 else dict(zip(rng.sample(AMBIGUOUS_SCALARS, 3), items, strict=False))


@pytest.mark.parametrize("seed", range(5))
def test_yaml_round_trips(seed):
    rng = random.Random(seed)
    rows = [{"input": [generate_data(rng)], "expected": "x"} for _ in range(100)]
    text = yaml.safe_dump(rows, default_flow_style=bool(seed % 2), allow_unicode=seed > 1, width=rng.randint(20, 90))
    loaded = pr.Suite.load(write_file("c.yaml", text)).cases["input"]
    assert json.dumps(list(loaded), sort_keys=True) == json.dumps([row["input"] for row in rows], sort_keys=True)


@pytest.mark.parametrize("seed", range(3))
def test_corrupted_yaml_loads_or_raises_suite_error_with_the_file_name(seed):
    rng, error_messages = random.Random(seed), []
    for _ in range(100):
        text = list("- &a {input: a, expected: [x, 1]}\n- <<: *a\n  checks:\n    - regex: 'b'\n")
        for _ in range(2):
            text[rng.randrange(len(text))] = rng.choice(" \n\t:-[]{}&*!|?'\0")
        try:
            pr.Suite.load(write_file("c.yaml", "".join(text)))
        except pr.SuiteError as error:
            error_messages.append(str(error))
    assert {message[:6] for message in error_messages} == {"c.yaml"}


@pytest.mark.parametrize(
    ("name", "text", "location"),
    [
        ("c.yaml", "- input: a\n  input: b", "line 2: .*'input'"),
        ("c.yaml", "- input: a\n  expected: b: c", "line 2: "),
        ("c.yaml", "- input: {{ a }}", "line 1: "),
        ("c.yaml", "- input: *bold*", "line 1: "),
        ("c.yaml", "- input: !include a", "line 1: .*!include"),
        ("c.yaml", "- input: a\n---\n- input: b", "line 2: .*---"),
        ("c.yaml", "[" * 99 + "]" * 99, "line 1: .*64"),
        ("c.json", "[" * 99 + "]" * 99, "line 1: .*64"),
        ("c.json", '[\n{"input": }]', "line 2: "),
        ("c.jsonl", '{"input": "a"}\n\n{"id": 1, "id": 2}', "line 3: .*'id'"),
        ("c.jsonl", '"a"', "line 1: "),
    ],
)
def test_parse_error_raises_suite_error_with_file_and_line(name, text, location):
    with pytest.raises(pr.SuiteError, match=f"{name}, {location}"):
        pr.Suite.load(write_file(name, text))


@pytest.mark.parametrize("seed", range(3))
def test_json_and_dump_yaml_round_trip(seed):
    rng = random.Random(seed)
    for _ in range(100):
        data = [generate_data(rng)]
        text = json.dumps(data, ensure_ascii=bool(seed), indent=rng.choice([None, 1]))
        assert json.dumps(parse_json(text, "c")) == json.dumps(data)
        assert json.dumps(parse_yaml(dump_yaml(data, inline=bool(seed)), "c")) == json.dumps(data)


@pytest.mark.parametrize("name", ["c.json", "c.jsonl"])
def test_corrupted_json_loads_or_raises_suite_error_with_the_file_name(name):
    rng, error_messages = random.Random(0), []
    row = '{"input": {"a": [1.5, null]}, "expected": "x", "checks": [{"regex": "b"}]}'
    for _ in range(200):
        text = list(f"[{row}]" if name == "c.json" else f"{row}\n{row}")
        text[rng.randrange(len(text))] = rng.choice(' \n:,-[]{}"\\1e\0')
        try:
            pr.Suite.load(write_file(name, "".join(text)))
        except pr.SuiteError as error:
            error_messages.append(str(error))
    assert {message[: len(name)] for message in error_messages} == {name}
