"""Bract's strategies in a Flower app, and Flower's on Bract."""

import numpy as np
import pytest
import safetensors.numpy

from bract.audit import audit
from bract.clients.conduct import Conduct
from bract.clients.learner import Learner
from bract.proto import flower
from bract.proto.config import Terms
from bract.proto.errors import BractError
from bract.proto.flower import Array, ArrayRecord, ClientApp, Context, Message, MetricRecord, RecordDict, ServerApp
from bract.proto.records import Outcome
from bract.simulation import DEMO
from bract.strategies import STRATEGIES, FedAvg, PoQ, check_strategy
from bract.strategies.flower import FlowerAdapter
from digits import bout, digits_config
from hooks import pause
from lab import Lab
from support import make_charter

TRUTH = np.random.default_rng(0).normal(size=(20, 3))
client_app = ClientApp()


@client_app.train()
def train(message, context):
    """It knows nothing of Bract. Node 6 reverses its update, and node 7 sends NaN."""
    inputs = np.random.default_rng(context.node_id).normal(size=(40, 20))
    weights, steps = (message.content["arrays"][key].numpy() for key in ("weights", "steps"))
    update = 0.3 * inputs.T @ (inputs @ (TRUTH - weights)) / 40 * {6: -3, 7: np.nan}.get(context.node_id, 1)
    arrays = {"weights": Array((weights + update).astype("f4")), "steps": Array(np.asarray(steps + 1))}
    metrics = MetricRecord({"num-examples": 10 * context.node_id, "loss": 1.0})
    return Message(RecordDict({"arrays": ArrayRecord(arrays), "metrics": metrics}), reply_to=message)


class Nodes:
    """A `Grid` that calls the app where Flower's would send to it."""

    def __init__(self, count):
        self.ids = range(1, count + 1)

    def get_node_ids(self):
        return self.ids

    def send_and_receive(self, messages, timeout):
        for message in (messages := list(messages)):
            flower.stamp(message)
        return [client_app(m, Context(1, m.metadata.dst_node_id, {}, RecordDict(), {})) for m in messages]


def run_app(folder, strategy, nodes):
    app, results = ServerApp(), []

    @app.main()
    def main(grid, context):
        start = ArrayRecord({"weights": Array(np.zeros((20, 3), "f4")), "steps": Array(np.array(0))})
        results.append(strategy.start(grid=grid, initial_arrays=start, num_rounds=25).arrays)

    app(Nodes(nodes), flower.enter(make_charter(folder)[0], "server"))
    return {key: array.numpy() for key, array in results[0].items()}


def test_fedavg_by_the_adapter_is_flowers_own(tmp_path):
    theirs = run_app(tmp_path, flower.FlowerFedAvg(fraction_evaluate=0), 5)
    ours = run_app(tmp_path, FlowerAdapter(FedAvg(), fraction_evaluate=0), 5)
    assert ours["weights"] == pytest.approx(theirs["weights"], abs=1e-5)
    assert (ours["weights"].dtype, ours["steps"].dtype, ours["steps"]) == ("f4", "i8", 25)


@pytest.mark.parametrize("name", ["poq", "multi-krum", "fltrust", "geometric-median"])
def test_a_strategy_defends_an_ordinary_flower_app(tmp_path, name):
    adapter = FlowerAdapter(STRATEGIES.find(name)(), anchor=1 if name == "fltrust" else None, fraction_evaluate=0)
    assert isinstance(adapter, flower.FlowerStrategy)
    assert abs(run_app(tmp_path, adapter, 7)["weights"] - TRUTH).max() < 0.1
    assert adapter.weights[1][6] < 0.06
    assert 7 not in adapter.weights[1]


def test_without_a_defence_the_same_app_fails(tmp_path):
    assert abs(run_app(tmp_path, flower.FlowerFedAvg(fraction_evaluate=0), 6)["weights"] - TRUTH).max() > 1
    assert abs(run_app(tmp_path, FlowerAdapter(PoQ(), fraction_evaluate=0), 6)["weights"] - TRUTH).max() < 0.1


def test_fedadam_on_bract_takes_the_steps_of_its_formula(tmp_path):
    strategy = {"name": "flwr.serverapp.strategy:FedAdam", "eta": 0.01}
    run = bout(digits_config(tmp_path, rounds=3), strategy=strategy)
    config, model = run.config, safetensors.numpy.load(run.run().model)
    sites = [Learner(name, config.terms, site, Conduct(), split=config.split) for name, site in config.sites.items()]
    expected, first, second = sites[0].first_model, 0, 0
    for number in (1, 2, 3):
        mean = np.average([site.train(expected, number, None) for site in sites], 0, [s.examples for s in sites])
        first, second = 0.9 * first + 0.1 * mean, 0.99 * second + 0.01 * mean**2
        rate = 0.01 * np.sqrt(1 - 0.99 ** (number + 1)) / (1 - 0.9 ** (number + 1))
        expected = sites[0].apply(expected, rate * first / (np.sqrt(second) + 1e-3))
    for key, tensor in safetensors.numpy.load(expected).items():
        assert model[key] == pytest.approx(tensor, abs=5e-4)
        assert abs(tensor - safetensors.numpy.load(sites[0].first_model)[key]).max() > 0.005


def test_fedadam_with_its_defaults_overshoots_a_forecast_once_and_is_then_reined_in():
    assert bout(DEMO, strategy__name="flwr.serverapp.strategy:FedAdam", rounds=2).run().accepted == 1


def test_a_stock_strategy_keeps_its_momentum_through_a_restart_of_the_server(tmp_path):
    strategy = {"strategy.name": "flwr.serverapp.strategy:FedAvgM", "strategy.server_momentum": 0.5}
    with Lab(tmp_path, encryption="none", **strategy) as lab:
        lab.start_all(server=[pause(lab.root, 3)])
        lab.await_pause(3)
        lab.kill("server")
        lab.release(3)
        lab.start("server")
        lab.finish()
    assert [outcome.verdict for _, outcome in lab.records(Outcome)] == ["accepted"] * 3
    config = tmp_path / "federation.toml"
    config.write_text(config.read_text().partition("[sites.office]")[0])
    assert (tmp_path / "trade" / "model.safetensors").read_bytes() == bout(config).run().model
    assert "The sums were not replayed" in str(audit(lab.hub))


@pytest.mark.parametrize(
    ("strategy", "encryption", "words"),
    [
        ({"name": "flwr.serverapp.strategy:FedAdam"}, "ckks", 'cannot run under CKKS. Set encryption = "none"'),
        ({"name": "flwr.serverapp.strategy:FedAdam", "etta": 1}, "none", "Did you mean 'eta'"),
        ({"name": "flwr.serverapp.strategy:FedTrimmedAvg", "beta": 2}, "none", "`beta` must be"),
        ({"name": "flwr.serverapp.strategy:FedAdam", "eta": "small"}, "none", "strategy.eta: it should be a number"),
        ({"name": "mine:Mine"}, "ckks", "Cannot import.*mine.py:Mine"),
        ({"name": "json:loads"}, "none", "is not a flwr.serverapp.strategy.Strategy"),
    ],
)
def test_a_stock_strategy_that_cannot_run_is_refused_at_the_start(strategy, encryption, words):
    with pytest.raises(BractError, match=words):
        check_strategy(Terms(strategy=strategy, encryption=encryption))
