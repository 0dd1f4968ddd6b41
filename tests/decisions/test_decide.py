import json
import re
import shutil
import subprocess
from contextlib import suppress

import numpy as np
import pytest
import safetensors.torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from bract.decisions import decide
from bract.decisions.fusion import fit_weights
from bract.decisions.knowledge import Knowledge
from bract.decisions.observations import read_cases
from bract.proto import model_file
from bract.proto.errors import BractError
from own import Federation
from pictures import picture
from support import BRACT, ROOT

BASE = """rules_weight = 0.6
[solutions]
wait = "Do nothing"
dry = "Dry it"
swap = "Swap it"
[observations]
heat = "number"
place = ["cellar", "hall", "yard"]
[classes]
burnt = "swap"
mossy = "wait"
wet = { dry = 3, wait = 1 }
[requirements.all]
parts = { safety = 3, money = 1 }
[requirements.money]
parts = ["cost"]
[[requirements.safety.rules]]
name = "hot"
when = { heat = { above = 50 } }
suggest = "swap"
[[requirements.safety.rules]]
name = "wet indoors"
weight = 2
suggest = "dry"
[requirements.safety.rules.when]
class = "wet"
place = [
    "cellar",
    "hall",
]
[[requirements.cost.rules]]
name = "thrift"
when = { heat = { at_most = 80 } }
suggest = "wait"
"""


@pytest.fixture
def ask(inspected, tmp_path):
    picture("wet", 999).save(tmp_path / "wet.png")

    def ask(observations="wet.png", base=BASE, runs=(), requirement="all", **options):
        (tmp_path / "k.toml").write_text(base)
        runs = [inspected.folder, *runs]
        return decide(requirement, tmp_path / observations, knowledge=tmp_path / "k.toml", runs=runs, **options)

    return ask


@pytest.fixture
def muddled(inspected, tmp_path):
    """A run that confuses its classes."""
    path = inspected.folder / "model.safetensors"
    state = safetensors.torch.load_file(path)
    state |= {key: state[key].roll(1, 0) for key in ("fc.weight", "fc.bias")}
    (tmp_path / "muddled").mkdir()
    safetensors.torch.save_file(state, tmp_path / "muddled" / path.name, model_file.metadata(model_file.task_of(path)))
    return tmp_path / "muddled"


def test_a_score_is_eq_11_and_the_sum_of_each_models_and_rules_share(ask, inspected):
    (case,) = ask(observe={"Heat": 60, "place": "Cellar"}).cases
    chances = case.classes
    assert next(iter(chances)) == "wet"
    expected = {
        "dry": (0.75 * chances["wet"], {"wet indoors": 0.6 * 3 / 4 * 2 / 3}),
        "wait": (0.25 * chances["wet"] + chances["mossy"], {"thrift": 0.6 / 4}),
        "swap": (chances["burnt"], {"hot": 0.6 * 3 / 4 / 3}),
    }
    assert [solution.name for solution in case.solutions] == [*expected]
    for solution, (model, rules) in zip(case.solutions, expected.values(), strict=True):
        assert solution.models == pytest.approx({str(inspected.folder): 0.4 * model})
        assert solution.rules == pytest.approx(rules)
        assert solution.score == pytest.approx(0.4 * model + sum(rules.values()))
    assert sum(solution.score for solution in case.solutions) == pytest.approx(1)


def test_a_cases_own_value_counts_first_and_one_that_cannot_be_seen_is_named_and_skipped(ask, tmp_path):
    Image.new("L", (9, 9)).save(tmp_path / "blank.png")
    (tmp_path / "a.csv").write_text("image,heat\nwet.png,90\ngone.png,1\nwet.png,\nblank.png,1\n")
    answer = ask("a.csv", observe={"heat": 5})
    assert [case.unmatched for case in answer.cases] == [["cost"], ["safety"]]
    assert [re.findall(r"line \d|gone|is blank", each) for each in answer.skipped] == [
        ["line 3", "gone"],
        ["line 5", "is blank"],
    ]


def test_what_no_rule_matches_drops_out(ask):
    (case,) = ask(observe={"heat": 90}).cases
    assert (case.unmatched, case.solutions[0].rules) == (["cost"], {"hot": pytest.approx(0.6)})
    answer = ask()
    assert (answer.cases[0].unmatched, answer.unobserved) == (["safety", "cost"], ["heat", "place"])
    assert sum(sum(solution.models.values()) for solution in answer.cases[0].solutions) == pytest.approx(1)


def test_the_models_weights_are_fitted_on_a_sites_validation_images(ask, inspected, muddled):
    assert [*ask(runs=[muddled]).fit.models.values()] == [0.5, 0.5]
    fit = ask(runs=[muddled], validation=inspected.folder.parent / "a").fit
    assert 3 < fit.classified < 20  # of its 90
    assert fit.models[str(muddled)] < 0.2
    assert (fit.accuracies[str(muddled)], fit.fused_accuracy) == (0, 1)


def test_the_rules_weights_are_fitted_on_solved_cases(ask, tmp_path):
    def fitted(solution):
        (tmp_path / "solved.csv").write_text("image,heat,solution\n" + f"wet.png,60,{solution}\n" * 30)
        return ask(validation=tmp_path / "solved.csv").fit

    assert fitted("dry").rules < 0.1 < 0.9 < fitted("swap").rules
    assert fitted("wait").requirements["safety"] < 0.1 < 0.9 < fitted("swap").requirements["safety"]


def test_fitting_finds_the_weights_that_made_the_answers_though_sources_drop_out():
    random, truth = np.random.default_rng(0), np.array([0.6, 0.3, 0.1])
    speaks = (random.random((20_000, 3)) < [0.3, 0.9, 0.7]).astype(float)
    votes = random.dirichlet(np.full(5, 0.2), speaks.shape) * speaks[..., None]
    mixed = truth @ votes
    answers = (mixed.cumsum(axis=1) < random.random((len(mixed), 1)) * mixed.sum(axis=1, keepdims=True)).sum(axis=1)
    assert fit_weights(votes[np.arange(len(votes)), :, answers], speaks, np.full(3, 1 / 3)) == pytest.approx(
        truth, abs=0.02
    )


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ('["cost"]', '["all"]', (14, 16), "part of itself: (all > money > all|money > all > money)"),
        ('["cost"]', '["costs"]', 16, "no 'costs' in .requirements.. Did you mean 'cost'"),
        ('class = "wet"', 'class = "wett"', 26, "no model knows a class 'wett'. Did you mean 'WET'"),
        ('mossy = "wait"', 'mosy = "wait"', 11, "no model knows a class 'mosy'"),
        ('mossy = "wait"\n', "", 9, "lacks the models' class 'mossy'"),
        ('suggest = "dry"', 'suggest = "fry"', 24, "no 'fry' in .solutions."),
        ("above = 50", "over = 50", 19, "unknown key 'over'"),
        ("{ above = 50 }", '"> 50"', 19, "rules have none"),
        ("{ above = 50 }", "\"__import__('os').abort()\"", 19, "'heat' is a number, unlike this condition"),
        ("above = 50", "above = 50, below = 9", 19, "no number lies within"),
        ("heat = { at_most", "haet = { at_most", 33, "Did you mean 'heat'"),
        ('"hall",\n', '"hal",\n', 27, "never 'hal'. Did you mean 'hall'"),
        ('"hall",\n', "3,\n", 27, "For a range"),
        (
            'safety.rules]]\nname = "hot"',
            'safty.rules]]\nname = "hot"',
            17,
            "no requirement's part. Did you mean 'safety'",
        ),
        ('name = "thrift"', 'name = "hot"', 32, "another rule is called 'hot'"),
        ('suggest = "swap"\n', "", 17, "rules.1.suggest: this key is missing"),
        ("weight = 2", "weight = -2", 23, "greater than 0"),
        ("weight = 2", "weight 2", 23, ""),
    ],
)
def test_a_fault_in_the_knowledge_base_is_named_with_its_line(tmp_path, ending, old, new, line, words):
    (tmp_path / "k.toml").write_bytes(BASE.replace(old, new).replace("\n", ending).encode())
    lines = "|".join(map(str, np.atleast_1d(line)))
    with pytest.raises(BractError, match=rf"k\.toml.*line ({lines})\b.*{words}"):
        Knowledge.read(tmp_path / "k.toml").check_classes(["Burnt", "mossy", "WET"])


@given(st.integers(0, len(BASE)), st.integers(0, 12), st.text('[]{}=,".\n01ax', max_size=4) | st.text(max_size=3))
def test_any_knowledge_base_reads_or_is_explained(tmp_path, at, cut, noise):
    (tmp_path / "k.toml").write_text(BASE[:at] + noise + BASE[at + cut :], errors="replace")
    with suppress(BractError):
        assert sum(Knowledge.read(tmp_path / "k.toml").split("all").values()) == pytest.approx(1)


def test_requirements_may_nest_deeply_and_share_their_parts(tmp_path):
    levels = "".join(f'[requirements.r{n}]\nparts = ["r{n + 1}", "r{n + 2}"]\n' for n in range(3000))
    (tmp_path / "k.toml").write_text(f"{BASE}{levels}[requirements.r3000]\n[requirements.r3001]")
    assert Knowledge.read(tmp_path / "k.toml").split("r0") == pytest.approx({"r3000": 2 / 3, "r3001": 1 / 3})


def test_a_table_as_people_save_it_gives_the_same_cases(tmp_path):
    def read(text):
        (tmp_path / "a.csv").write_text(text)
        return [(case.name, case.facts) for case in read_cases(tmp_path / "a.csv", {}, {"heat_rise": "number"})]

    expected = [("a.png", {"heat_rise": 1.5}), ("b.png", {"heat_rise": None})]
    assert read("image,heat_rise\na.png,1.5\nb.png,\n") == expected
    assert read("\ufeffFlight 7;\n\nHeat rise;IMAGE\n1,5;a.png\n;\nN/A;b.png\n") == expected
    with pytest.raises(BractError, match="Did you mean 'heat_rise'"):
        read("image,heat_ris\na.png,1.5\n")
    with pytest.raises(BractError, match="line 3: 'warm' in column 'heat_rise' is not a number"):
        read("image,heat_rise\na.png,1.5\nb.png,warm\n")


def test_a_column_that_only_resembles_an_observation_is_let_be(tmp_path):
    (tmp_path / "a.csv").write_text("image,page,agency,class,name\na.png,1,b,c,d\n")
    kinds = dict.fromkeys(["age", "glass", "names"], "number")
    assert [case.facts for case in read_cases(tmp_path / "a.csv", {}, kinds)] == [{}]


def test_wrong_input_is_explained(ask, finished, tmp_path):
    (tmp_path / "gone.csv").write_text("image\nwet.png\ngone.png\n")
    (tmp_path / "wrong.csv").write_text("image,class\nwet.png,damp\n")
    cases = [
        ({"requirement": "al"}, "Did you mean 'all'"),
        ({"observations": "gone.png"}, "Cannot read .*gone.png"),
        ({"validation": tmp_path / "wrong.csv"}, "line 2: there is no class 'damp'"),
        ({"validation": tmp_path / "gone.csv"}, "does not say what was right"),
        ({"runs": [finished.folder]}, "not a run of a classifier"),
        ({"runs": [tmp_path]}, "folder of a finished run"),
        ({"observe": {"place": "yards"}}, "--observe: place cannot be 'yards'. Did you mean 'yard'"),
        ({"observe": {"haet": 3}}, "Did you mean 'heat'"),
    ]
    for options, words in cases:
        with pytest.raises(BractError, match=words):
            ask(**options)


def test_a_task_in_a_file_runs_only_from_the_callers_copy(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(Federation(ROOT / "examples/text/federation.toml", rounds=4).model)
    classes = "".join(f"{name} = '{name}'\n" for name in ("overheating", "leak", "vibration", "corrosion"))
    (tmp_path / "k.toml").write_text(f"[solutions]\n{classes}[classes]\n{classes}[requirements.all]")
    given = {"knowledge": tmp_path / "k.toml", "runs": [tmp_path], "observe": {"note": "The pump is dripping oil"}}
    with pytest.raises(BractError, match="runs no file that a model names"):
        decide("all", **given)
    assert decide("all", task=f"{ROOT}/examples/text/notes.py:Notes", **given).cases[0].solutions[0].name == "leak"


def test_the_command_ranks_solutions_with_their_shares(inspected, tmp_path):
    (tmp_path / "k.toml").write_text(BASE), shutil.copytree(inspected.folder, tmp_path / "run")
    picture("burnt", 999).save(tmp_path / "a.png")
    command = [*BRACT, "decide", "all", "a.png", "--knowledge", "k.toml", "--run", "run", "--observe", "heat=90"]
    text, whole = (subprocess.check_output(command + more, cwd=tmp_path, text=True) for more in ([], ["--json"]))
    best = json.loads(whole)["cases"][0]["solutions"][0]
    assert f"1. {best['score']:6.1%}  swap: Swap it\n       {best['models']['run']:6.1%}  model run\n" in text
    assert "60.0%  rule hot" in text


def test_the_solar_example_is_sound_and_labelled_illustrative():
    knowledge = Knowledge.read(ROOT / "examples" / "solar" / "knowledge.toml")
    assert knowledge.split("maintain") == pytest.approx({"safety": 2 / 3, "yield": 1 / 6, "cost": 1 / 6})
    assert knowledge.text.startswith("# ILLUSTRATIVE")
