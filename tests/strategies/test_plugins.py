import os
import signal
import subprocess
import sys

import pytest

import cheats
from bract.audit import audit
from bract.proto.errors import BractError
from bract.proto.plugins import PluginFault
from bract.proto.records import Vote, Weighing
from bract.simulation import simulate
from bract.strategies import STRATEGIES
from bract.strategies.scaffold import new_strategy
from digits import bout, digits_config
from hooks import extend_path
from lab import Lab
from support import BRACT, SITES, small_config

SOURCE = """\
from bract.strategies import Strategy


class Mine(Strategy):
    def weigh(self, state, evidence):
        seen = state.get("seen", 0) + 1
        if seen == 2:
            {}
        return {{"seen": seen}}, dict.fromkeys(evidence.sites, seen)
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder for the path, with a new strategy's package installed in it."""
    folder = tmp_path_factory.mktemp("plugin")
    subprocess.run([*BRACT, "new", "strategy", "near-ones"], cwd=folder, check=True)
    install = ["pip", "install", "--quiet", "--no-index", "--no-build-isolation", "--target", "site", "./near-ones"]
    subprocess.run([sys.executable, "-m", *install], cwd=folder, check=True)
    return folder / "site"


def test_a_new_strategy_passes_its_own_tests_and_is_listed_with_its_options(installed):
    subprocess.run([sys.executable, "-m", "pytest", "-q", "near-ones"], cwd=installed.parent, check=True)
    listed = subprocess.check_output([*BRACT, "list"], env=os.environ | {"PYTHONPATH": str(installed)}, text=True)
    assert all(words in listed for words in ("near-ones", "limit = 1.5", "decay = 0.97", "sign-flip", "hidden = 32"))


def test_an_installed_strategy_that_fails_stops_the_server_and_the_run_goes_on_once_all_have_the_fix(
    installed, tmp_path, monkeypatch
):
    source = installed / "bract_near_ones" / "__init__.py"
    sound = source.read_text()
    source.write_text(sound.replace("        distances =", "        assert evidence.round != 2\n        distances ="))
    monkeypatch.syspath_prepend(installed)
    with Lab(tmp_path, **{"strategy.name": "near-ones", "strategy.limit": 9}) as lab:
        lab.start_all(**{name: [extend_path(installed)] for name in ("server", *SITES)})
        lab.fails("server", "raised AssertionError in round 2", f"{source}, line 17")
        source.write_text(sound)
        lab.start("server")
        for site in SITES:
            lab.fails(site, "If you agree to the server's, install it")
        assert {vote.round for _, vote in lab.records(Vote)} == {1}
        for site in SITES:
            lab.start(site)
        del sys.modules["bract_near_ones"]
        lab.finish()
    assert all(len(weighing.weights) == 3 for _, weighing in lab.records(Weighing))
    assert audit(lab.hub).replayed
    assert audit(lab.hub).findings[0].startswith("Round 2: the strategy's code changed from")


def test_sites_open_no_sum_that_other_code_than_theirs_has_weighed(installed, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(installed)
    with Lab(tmp_path, **{"strategy.name": "near-ones", "strategy.limit": 9}) as lab:
        sites = {site: [extend_path(installed)] for site in SITES}
        lab.start_all(server=[extend_path(installed), cheats.swaps_the_code_to_weigh()], **sites)
        lab.finish()
    assert [(vote.round, bool(vote.model)) for _, vote in lab.records(Vote)][::3] == [(1, True), (2, False), (3, True)]
    assert audit(lab.hub).unreplayed == [2]


@pytest.mark.slow
def test_a_simulation_that_its_strategy_stopped_goes_on_with_the_change_on_record(tmp_path):
    config, file, out = (
        small_config(tmp_path, **{"strategy.name": "mine.py:Mine"}),
        tmp_path / "mine.py",
        tmp_path / "run",
    )
    file.write_text(SOURCE.format("return state, dict.fromkeys(evidence.sites, float('nan'))"))
    with pytest.raises(PluginFault, match=rf"the weight nan.* round 2, at {file}, line 8\. .*--out {out}"):
        simulate(config, out=out, quiet=True)
    with pytest.raises(BractError, match="another configuration"):
        simulate(config, out=out, settings={"rounds": 9}, quiet=True)
    file.write_text(SOURCE.format("pass").replace("sites, seen)", "sites, seen + 1)"))
    with pytest.raises(KeyboardInterrupt):
        simulate(config, out=out, quiet=True, on_round=lambda _: signal.default_int_handler(signal.SIGINT, None))
    run = simulate(config, out=out, quiet=True)
    assert [round.verdict for round in run.rounds] == ["accepted"] * 3
    assert "quality of 4" in run.rounds[2].reasons["trade"]
    assert "code changed" in (out / "report.html").read_text()
    assert not (out / "resume.json").exists()
    assert audit(out, strategy=f"{file}:Mine").unreplayed == [1]
    file.write_text("raise SystemExit('an audit ran it')")
    assert "were not replayed: mine.py:Mine is a file" in str(audit(out))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("1 / 0", "raised ZeroDivisionError in round 2, at .*mine.py, line 8: division by zero"),
        ("import json; json.loads('')", "raised JSONDecodeError in round 2, at .*mine.py, line 8"),
        ("raise SystemExit", "raised SystemExit in round 2, at .*mine.py, line 8"),
        ("return {'gram': evidence.gram}, {}", "not plain data.*mine.py, line 8"),
        ("return (", "raised SyntaxError, at .*mine.py, line"),
    ],
)
def test_a_fault_names_the_plug_ins_own_line(tmp_path, line, words):
    (tmp_path / "mine.py").write_text(SOURCE.format(line))
    with pytest.raises(PluginFault, match=words):
        bout(digits_config(tmp_path), strategy__name="mine.py:Mine").run()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("mine.py", "names no class"),
        ("mine.py:Mien", "Did you mean 'Mine'"),
        ("mine.py:Strategy", "lacks weigh"),
        ("mine.py:__name__", "not a subclass"),
        ("other.py:Mine", "Cannot read"),
    ],
)
def test_a_wrong_name_is_explained(tmp_path, name, words):
    (tmp_path / "mine.py").write_text(SOURCE.format("pass"))
    with pytest.raises(BractError, match=words):
        STRATEGIES.find(name, tmp_path)


@pytest.mark.parametrize("name", ["", "../up", "9lives", "two words", 'a"b', "PoQ", "taken"])
def test_a_new_strategy_needs_a_sound_and_free_name(tmp_path, name):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(BractError):
        new_strategy(name, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("name", ["none", "state", "class", "Random_2"])
def test_any_sound_name_gives_a_strategy(tmp_path, name):
    source = new_strategy(name, tmp_path)
    kind = (tmp_path / name / "pyproject.toml").read_text().partition(f'"{name}" = "')[2].split('"')[0].split(":")[1]
    assert STRATEGIES.find(f"{source}:{kind}", tmp_path)().limit == 1.5
