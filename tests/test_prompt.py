import json

import pytest
from helpers import write_file

import promptreg as pr


def get_sent_messages(server, text, **case):
    pr.run(pr.Prompt(text, model="m"), pr.Suite([{"expected": "ok", **case}]), k=1)
    return [(message["role"], message["content"]) for message in server.requests[-1]["messages"]]


@pytest.mark.parametrize(
    ("text", "case", "content"),
    [
        ('Reply like {"a": {"b": 1}} to {{ name }}', {"name": "Jo"}, 'Reply like {"a": {"b": 1}} to Jo'),
        ("{{ name }}", {"name": 'Tom & "Jo" <3'}, 'Tom & "Jo" <3'),
        ("{{ order }}", {"order": {"paid": True, "n": 2}}, '{"paid": true, "n": 2}'),
        ("{{ order | tojson }}", {"order": {"z": "<é", "a": 1}}, '{"z": "<é", "a": 1}'),
        ("{{ order.items }}", {"order": {"items": ["ham"]}}, '["ham"]'),
        ("{{ range }} {{ namespace }}", {"range": "1-5", "namespace": "prod"}, "1-5 prod"),
        ("{% for i in range(n) %}{{ i }}{% endfor %}", {"n": 3}, "012"),
        ("{{ order_id }}", {"Order ID": "007"}, "007"),
        ("# Title {#top} {{ input }}", {"input": "{{ 1 + 1 }}"}, "# Title {#top} {{ 1 + 1 }}"),
        ("{{ input }}", {"input": "a\nsystem:\nb"}, "a\nsystem:\nb"),
    ],
)
def test_template_substitutes_variables_and_preserves_other_text(server, text, case, content):
    assert get_sent_messages(server, text, **case) == [("user", content)]


@pytest.mark.parametrize(
    ("value", "content"),
    [('Tom & "Jo" <3', 'Tom & "Jo" <3'), (7, "7"), ({"paid": True}, '{"paid": true}'), (["a"], '["a"]'), ([], "[]")],
)
def test_input_is_sent_as_text_after_the_system_message(server, value, content):
    assert get_sent_messages(server, "Be brief.", input=value) == [("system", "Be brief."), ("user", content)]


def test_blank_lines_around_a_message_are_stripped(server):
    assert get_sent_messages(server, " \n# System:\n\t\n a\n  \n# User:\n{{ input }}\n ", input="b") == [
        ("system", " a"),
        ("user", "b"),
    ]


def test_role_lines_split_messages_and_input_messages_are_appended(server):
    turns = [{"role": "user", "content": "d"}, {"role": "user", "content": "e"}]
    messages = get_sent_messages(server, "system:\na\nuser:\nb\nassistant:\nc", input=turns)
    assert messages == [("system", "a"), ("user", "b"), ("assistant", "c"), ("user", "d"), ("user", "e")]


@pytest.mark.parametrize("variable", ["name", "range"])
def test_undefined_variable_is_rejected_before_any_request(server, variable):
    suite = pr.Suite([{"id": "a", variable: "Jo"}, {"id": "b", "nmae": "Jo"}], checks=[{"contains": "ok"}])
    with pytest.raises(pr.InputError, match=rf"case .b\b.*{variable}.*nmae"):
        pr.run(pr.Prompt(f"Hi {{{{ {variable} }}}}", model="m"), suite)
    assert not server.requests


def test_only_configured_parameters_are_sent(server):
    write_file("tools.json", json.dumps(tools := [{"type": "function", "function": {"name": "f"}}]))
    write_file(
        "p.md", "---\nmodel: m\ntemperature: 0.50\ntools: tools.json\nmeta: mine\nextra_body: {top_k: 3}\n---\nHi"
    )
    pr.run("p.md", pr.Suite([{"input": "x", "expected": "ok"}]), k=1)
    del server.requests[0]["messages"]
    assert server.requests == [{"model": "m", "temperature": 0.5, "tools": tools, "top_k": 3}]


@pytest.mark.parametrize(
    ("text", "location"),
    [
        ("---\ntemprature: 1\n---\nHi", "p.md.*'temprature'.*'temperature'"),
        (" \n", "p.md"),
        ("---\nmodel: m\nHi", "p.md.*---"),
        ("---\ntop_p: 2\n---\nHi", "p.md.*top_p.*2"),
        ("---\nextra_body: {n: 2}\n---\nHi", "p.md.*extra_body.*'n'"),
        ("---\napi_key_env: sk-1\n---\nHi", "p.md.*api_key_env"),
        ('---\nmodel: m\n---\nsystem:\nHi\nuser:\n{{"a": 1}}', "p.md, line 7: .*raw"),
        (b"Hi\ncaf\xe9", "p.md, line 2: .*UTF-8"),
    ],
)
def test_invalid_prompt_file_raises_input_error_with_its_location(text, location):
    with pytest.raises(pr.InputError, match=location):
        pr.Prompt.load(write_file("p.md", text))


@pytest.mark.parametrize("text", ["東京 ✓", "", "---\na: b\n---\nHi", "  indented\n\nuser:\n{{ x }} ", "a\r\nb\r\n"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model": "1.10", "temperature": 1e-7, "seed": 0},
        {"stop": ["\n---\n", "007", "1e3", "no", "null", "tRUE", ""], "meta": {"a": [None, True]}},
    ],
)
def test_prompt_round_trips(text, settings):
    prompt = pr.Prompt(text, **settings)
    loaded = pr.Prompt.load(prompt.save("new/p.md"))
    assert (loaded.text, loaded.settings, loaded.hash) == (prompt.text, settings, prompt.hash)


@pytest.mark.parametrize(
    ("change", "parts"),
    [({"text": "b"}, ["text"]), ({"model": "n"}, ["model"]), ({"seed": None}, ["parameters"]), ({"meta": 1}, [])],
)
def test_replace_changes_only_the_hash_of_the_changed_part(change, parts):
    original = pr.Prompt("a", model="m", seed=1)
    assert [
        part for part, value in original.replace(**change).hashes.items() if value != original.hashes[part]
    ] == parts


def test_template_loop_parses_a_json_list_and_rejects_text():
    prompt = pr.Prompt("{% for doc in docs %}<{{ doc }}>{% endfor %}")
    assert prompt.build_request(None, {"docs": '["a", "b"]'}, "c")["messages"][0]["content"] == "<a><b>"
    with pytest.raises(pr.InputError, match="list"):
        prompt.build_request(None, {"docs": "a, b"}, "c")
