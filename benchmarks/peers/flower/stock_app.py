"""Flower's own `FedAvg` on five nodes, with no evaluation. The job is "empty", or the training of Bract's demo."""

import time
from functools import cache

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

server = ServerApp()
client = ClientApp()


@cache
def demo():
    from bract.proto.settings import load_config
    from bract.simulation import DEMO
    from bract.tasks import make_task

    config = load_config(DEMO)
    return config, make_task(config.task, {})


@cache
def data_of(index):
    import torch

    config, task = demo()
    return task.load(list(config.sites.values())[index].data, torch.device("cpu"))


@server.main()
def main(grid, context):
    is_empty, ends = context.run_config["job"] == "empty", []
    first = ArrayRecord([np.zeros(1)] if is_empty else demo()[1].model().state_dict())
    strategy = FedAvg(fraction_evaluate=0, min_train_nodes=5, min_available_nodes=5)
    result = strategy.start(
        grid, first, context.run_config["rounds"], evaluate_fn=lambda *_: ends.append(time.monotonic())
    )
    assert [round(each["sites"], 6) for each in result.train_metrics_clientapp.values()] == [2] * context.run_config[
        "rounds"
    ]
    print("Seconds:", *np.diff(ends))


@client.train()
def train(message, context):
    arrays, index = message.content["arrays"], context.node_config["partition-id"]
    if context.run_config["job"] != "empty":
        from bract.tasks.base import Turn

        task, round, rounds = demo()[1], message.content["config"]["server-round"], context.run_config["rounds"]
        model = task.model()
        model.load_state_dict(arrays.to_torch_state_dict())
        task.train(model, data_of(index), Turn((round - 1) / rounds, round / rounds, sites=5))
        arrays = ArrayRecord(model.state_dict())
    # The demo's sites are all of one size. The mean of their numbers shows that every one has answered.
    metrics = MetricRecord({"num-examples": 1, "sites": index})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)
