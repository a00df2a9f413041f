import re

import pytest
from helpers import make_runs
from matplotlib import pyplot

import promptreg as pr


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def get_title_numbers(ax):
    return list(map(int, re.findall(r"\d+", ax.get_title("left"))))


def get_axes_text(ax):
    ax.figure.canvas.draw()
    return " | ".join(text.get_text() for text in [*ax.get_yticklabels(), *ax.texts])


def test_flips_shows_the_worst_cases_and_counts_omitted_cases():
    base = make_runs({f"c{n:03}": "11111" for n in range(200)}, model="stand-in/x")
    cand = make_runs({f"c{n:03}": "00000" if n == 150 else "11110" if n < 50 else "11111" for n in range(200)})
    ax = pyplot.subplots()[1]
    assert pr.plot.flips(pr.diff(base, cand), most=10, ax=ax) is ax
    assert ax.get_yticklabels()[1].get_text() == "c150"
    assert "149 same, 41 broke" in get_axes_text(ax) and "Simulated" in get_axes_text(ax)


def test_flips_accepts_two_runs_and_escapes_mathtext():
    assert "5/5 → 2/5" in get_axes_text(
        pr.plot.flips(make_runs({r"$\oops$": "11111"}), make_runs({r"$\oops$": "11000"}))
    )


def test_flips_shows_a_note_and_no_case_when_nothing_changed():
    ax = pr.plot.flips(make_runs({"c00": "11"}), make_runs({"c00": "11"}))
    assert ax.texts and "c00" not in get_axes_text(ax)


def test_kinds_draws_intervals_and_counts_omitted_kinds():
    base = make_runs({f"c{n:02}": "11" for n in range(30)}).assign(kind=lambda frame: "k" + frame["case_id"].str[-1])
    cand = base.assign(passed=base["kind"] != "k7")
    ax = pr.plot.kinds(base, cand, most=3)
    assert ax.get_yticklabels()[0].get_text() == "k7 (3)" and "−100.0  (3 worse" in get_axes_text(ax)
    assert "7 same" in get_axes_text(ax) and ax.lines[1].get_xdata()[1] < 0


def test_grid_draws_each_trial_of_changed_or_failing_cases():
    ax = pr.plot.grid(make_runs({"a": "111", "b": "111", "c": "000"}), make_runs({"a": "10e", "b": "111", "c": "000"}))
    assert [len(line.get_xdata()) for line in ax.lines[:6]] == [3, 3, 0, 1, 4, 1]
    assert "a | c" in get_axes_text(ax) and "1 always passing" in get_axes_text(ax)
    ax = pr.plot.grid(make_runs({"c00": "11"}))
    assert ax.texts and "c00" not in get_axes_text(ax)


def test_labels_counts_only_net_label_changes():
    def make_label_runs(*labels):
        outputs = [f'{{"sure": true, "label": "{label}"}}' for label in labels]
        return make_runs({"a": "".join(str(int(label == "cat")) for label in labels)}, output=outputs)

    ax = pr.plot.labels(make_label_runs("cat", "dog", "cat", "cat"), make_label_runs("dog", "cat", "$fox$", "$fox$"))
    assert [tick.get_text() for tick in ax.get_yticklabels()] == [r"cat → \$fox\$"]
    assert get_title_numbers(ax) == [2, 4]


@pytest.mark.parametrize("pattern", ["{}" + "x" * 60, "x" * 60 + "{}", "x" * 40 + "{}" + "y" * 40])
def test_long_case_ids_stay_distinct_and_inside_the_figure(pattern):
    ids = [pattern.format(n) for n in range(40)]
    base = make_runs({name: ["111", "110", "000"][n % 3] for n, name in enumerate(ids)})
    cand = make_runs({name: ["111", "110", "100", "000"][n % 4] for n, name in enumerate(ids)})
    ax = pr.plot.grid(base, cand, most=5)
    ax.figure.canvas.draw()
    assert len({tick.get_text() for tick in ax.get_yticklabels()}) == 5
    assert all(text.get_window_extent().x1 <= ax.figure.bbox.x1 for text in ax.texts)


def test_flips_shows_the_gate_tier_when_the_block_tier_exceeds_the_row_limit():
    base = make_runs({f"c{n:02}": "11" for n in range(50)})
    base["tier"] = ["gate" if name == "c49" else "block" for name in base["case_id"]]
    assert "c49" in get_axes_text(pr.plot.flips(base, base.assign(passed=False)))


def test_kinds_does_not_count_a_zero_net_change_as_worse():
    base = make_runs({"a": "11111", "b": "11111", "c": "11000"})
    cand = make_runs({"a": "11100", "b": "11110", "c": "11111"})
    assert get_title_numbers(pr.plot.kinds(base, cand)) == [0, 1]
