import pytest
from hypothesis import given
from hypothesis import strategies as st

from bract.proto.errors import BractError
from bract.proto.settings import load_config, parse_setting
from bract.strategies import make_strategy
from bract.tasks import make_task

SITE = '[sites.north]\ndata = "north.csv"\n'


def load(folder, text, settings=()):
    (folder / "f.toml").write_bytes(text.encode(errors="replace"))
    config = load_config(folder / "f.toml", settings)
    make_strategy(config.terms)
    for name, site in config.sites.items():
        make_task(config.task, site.options, site=name)
    return config


def test_defaults_are_encrypted_and_checked_and_paths_follow_the_file(tmp_path):
    config = load(tmp_path, "\ufeff" + SITE.replace("\n", "\r\n"))
    assert (config.encryption, config.strategy.name, config.task.name) == ("ckks", "poq", "forecast")
    assert config.sites["north"].data == tmp_path / "north.csv"


def test_settings_reach_any_depth_and_need_no_quotes(tmp_path):
    texts = ["rounds=3", "task.resample=4h", "sites.north.attack=sign-flip", 'encryption="none"']
    config = load(tmp_path, SITE, map(parse_setting, texts))
    assert (config.rounds, config.task.options, config.encryption) == (3, {"resample": "4h"}, "none")
    assert config.sites["north"].attack == "sign-flip"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("round = 3\n" + SITE, "unknown key 'round'. Did you mean 'rounds'"),
        (SITE + "atack = 'tamper'", "sites.north: unknown key 'atack'. Did you mean 'attack'"),
        (SITE + "[task]\nhorizn = 3", "at task: unknown key 'horizn'. Did you mean 'horizon'"),
        (SITE + "[task]\nname = 'forcast'", "Did you mean 'forecast'"),
        (SITE + "[task]\nresample = '7h'", "must divide a day"),
        (SITE + "[task]\nresample = '4h'\nhorizon = '6h'", "not a whole number of steps"),
        (SITE + "[task]\nwindow = 0", "too few"),
        (SITE + "[task]\nwindow = 100000", "over 8192 steps"),
        (SITE + "[strategy]\nname = 'pog'", "Did you mean 'poq'"),
        (SITE + "[strategy]\ndecay = 2", "strategy.decay: it should be less than 1"),
        ("rounds = 0\n" + SITE, "rounds: it should be greater than or equal to 1"),
        ("rounds = true\n" + SITE, "rounds: it should be a valid integer"),
        ("encryption = 'off'\n" + SITE, "'ckks' or 'none'"),
        ("anchor = 'south'\n" + SITE, "'south' is not a site"),
        ("min_contributors = 4\n" + SITE, "more than the 1 sites"),
        ("strategy = 'fedavg'\n" + SITE, "such as strategy.name"),
        (SITE + "hidden = 3", "sites.north: unknown key 'hidden'"),
        ("rounds = 3", "names no site"),
        ("[sites.north]", "sites.north.data: this key is missing"),
        ('[sites."../up"]\ndata = "a"', "cannot name a site"),
        ('[sites.server]\ndata = "a"', "cannot name a site"),
        (SITE + SITE.replace("north", "North"), "differ only in letter case"),
        ("rounds 3", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
)
def test_a_wrong_configuration_names_its_cause(tmp_path, text, message):
    with pytest.raises(BractError, match=message):
        load(tmp_path, text)


KEYS = st.sampled_from(
    [
        *("rounds", "rounds.x", "seed", "anchor", "deadline", "strategy", "strategy.decay", "task", "sites"),
        *(f"task.{key}" for key in ("name", "window", "resample", "model", "test", "history")),
        *(f"sites.north{key}" for key in ("", ".data", ".attack")),
    ]
)
VALUES = st.recursive(
    st.integers() | st.floats() | st.text(max_size=5) | st.booleans(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
)


@given(st.lists(st.tuples(KEYS, VALUES), max_size=3), st.just("") | st.text(max_size=20))
def test_any_input_loads_or_is_explained(tmp_path, settings, noise):
    try:
        assert load(tmp_path, SITE + noise, settings).sites
    except BractError as error:
        assert error.cause
