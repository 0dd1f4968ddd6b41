import json
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bract.proto.config import Split
from bract.proto.settings import load_config
from bract.report.baselines import Baselines
from bract.simulation import baselines
from bract.tasks.split import deal
from digits import digits_config
from own import Federation, own_config
from support import BRACT, small_config


@given(
    st.integers(0, 99),
    st.lists(st.integers(0, 9), min_size=1, max_size=8).filter(any),
    st.sampled_from([None, 0.1, 100]),
)
def test_a_split_deals_every_example_once_in_the_sizes_asked_for(seed, sizes, alpha):
    labels = np.random.default_rng(seed).geometric(0.3, size=5000).clip(max=10)
    parts = list(deal(labels, Split(data="", sizes=sizes, dirichlet=alpha), seed).values())
    assert sorted(np.concatenate(parts)) == [*range(5000)]
    assert [*map(len, parts)] == pytest.approx([5000 * size / sum(sizes) for size in sizes], abs=10)


def test_a_lower_alpha_makes_the_sites_less_alike():
    labels = np.arange(5000) % 10

    def commonest(alpha):
        parts = deal(labels, Split(data="", dirichlet=alpha), 0).values()
        return np.mean([np.bincount(labels[part]).max() / len(part) for part in parts])

    assert commonest(None) == 0.1
    assert 0.1 < commonest(100) < 0.15 < commonest(1) < 0.4 < commonest(0.1)


def test_the_gap_is_in_points_of_accuracy_or_percent_of_error():
    for metric, gap, gained in (("accuracy", 10, 1), ("mae", -12.5, 0)):
        own, pooled, alone = ({"a": {metric: value}, "empty": {}} for value in (0.7, 0.8, 0.5))
        result = Baselines(metric=metric, pooled=pooled, alone=alone).beside(own)
        assert result.gap == pytest.approx(gap)
        assert f"at {gained} of 1 sites" in result.verdict(own)


@pytest.mark.parametrize("task", ["forecast", "mnist", "own"])
def test_the_pooled_run_takes_as_many_examples_as_all_sites_together(tmp_path, monkeypatch, task):
    from bract.clients.learner import Learner

    path = {"forecast": small_config, "mnist": digits_config, "own": lambda folder: own_config(folder, "Blobs")}[task]
    config, fit, counts = load_config(path(tmp_path), [("rounds", 1)]), Learner.fit, []

    def counted(self, *arguments):
        counts.append(0)
        with self._module.register_forward_pre_hook(lambda _, inputs: counts.append(counts.pop() + len(inputs[0]))):
            return fit(self, *arguments)

    monkeypatch.setattr(Learner, "fit", counted)
    monkeypatch.setattr(baselines, "in_workers", lambda work, calls, **_: (work(*call) for call in calls))
    result = baselines.run_baselines(config, tmp_path)
    assert counts[0] == sum(counts[1:]) > 0
    assert len(counts) == 1 + len(config.sites)
    assert result.pooled.keys() == result.alone.keys() == config.sites.keys()


def test_a_site_alone_gets_what_a_federation_of_that_one_site_would(tmp_path, monkeypatch):
    path = own_config(tmp_path, "Blobs", counts=[400], task__learning_rate=0.005)
    monkeypatch.setattr(baselines, "in_workers", lambda work, calls, **_: (work(*call) for call in calls))
    run = Federation(path)
    assert baselines.run_baselines(load_config(path), tmp_path).alone["site-0"] == run.sites["site-0"].metrics(
        run.model
    )
    assert 0.4 < run.accuracy() < 1


@pytest.mark.slow
def test_the_command_splits_one_series_and_reports_its_baselines(tmp_path):
    text = small_config(tmp_path, ["trade"], days=120).read_text().partition("[sites")[0]
    (tmp_path / "f.toml").write_text(text + "[split]\ndata = 'trade.csv'\nsizes = [3, 2, 2]\ndirichlet = 5\n")
    done = subprocess.run(
        [*BRACT, "simulate", "f.toml", "--out", "run", "--baselines"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    own, found = summary["sites"]["site-1"]["metrics"]["mae"], summary["baselines"]
    assert found["gap"] == pytest.approx(100 * (own / found["pooled"]["site-1"]["mae"] - 1))
    assert len({each["mae"] for each in found["alone"].values()}) == 3
    for text in (done.stdout, (tmp_path / "run" / "report.html").read_text()):
        assert f"The federation is {abs(found['gap']):.2f}%" in text
