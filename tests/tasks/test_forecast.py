import numpy as np
import pandas as pd
import pytest
import torch

from bract.proto.errors import BractError
from bract.simulation import DEMO
from bract.tasks import Turn
from bract.tasks.forecast.task import Forecast

LOAD = pd.read_csv(DEMO.parent / "trade.csv", index_col=0, parse_dates=True)["load"].iloc[: 24 * 100]
CPU = torch.device("cpu")


def load(folder, series=LOAD, device=CPU, **options):
    series.to_csv(folder / "a.csv")
    task = Forecast({"hidden": 8, "steps": 10} | options)
    return task, task.load(folder / "a.csv", device)


def trained(task, data, rounds=1):
    torch.manual_seed(0)
    model = task.model().to(data.train.device)
    for round in range(rounds):
        task.train(model, data, Turn(round / rounds, (round + 1) / rounds, task.size(data)))
    return model


def flat(model):
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach()


def test_the_parts_follow_each_other_and_share_no_target(tmp_path):
    _, data = load(tmp_path)
    ends = [(int(part[0]), int(part[-1]) + 24) for part in (data.train, data.validation, data.test)]
    assert ends == [(14 * 24, 1680), (1680, 1920), (1920, 2400)]


def test_training_sees_nothing_after_the_training_part(tmp_path):
    changed = LOAD.copy()
    changed.iloc[1680:] = changed.iloc[1680:] * 7 + 3
    assert torch.equal(flat(trained(*load(tmp_path))), flat(trained(*load(tmp_path, changed))))


def test_a_forecast_sees_nothing_after_its_origin_even_across_a_gap(tmp_path):
    gappy = LOAD.copy()
    gappy.iloc[1998:2000] = np.nan
    changed = gappy.copy()
    changed.iloc[2000:] += 5
    first, second = (load(tmp_path, series)[1].batch(torch.tensor([2000])) for series in (gappy, changed))
    assert all(
        torch.equal(getattr(first, name), getattr(second, name)) for name in ("inputs", "context", "level", "spread")
    )
    assert not torch.equal(first.targets, second.targets)


def test_history_limits_the_training_part_alone(tmp_path):
    (_, whole), (_, short) = load(tmp_path), load(tmp_path, history="4w")
    assert int(short.train[0]) - short.window == 1680 - 4 * 168
    assert torch.equal(short.test, whole.test)


def test_a_site_a_million_times_larger_gives_the_same_update(tmp_path):
    small, large = (flat(trained(*load(tmp_path, LOAD * factor))) for factor in (1, 2**20))
    torch.testing.assert_close(small, large, atol=1e-4, rtol=0)


@pytest.mark.parametrize("horizon", [24, 30])
def test_metrics_are_the_textbook_ones(tmp_path, horizon):
    task, data = load(tmp_path, horizon=horizon)
    values, rows = LOAD.to_numpy(), []
    for origin in range(1920, 2400 - horizon + 1):
        for step in range(origin, origin + horizon):
            yesterday = step - 24 if step - 24 < origin else step - 48  # the last one that is known
            rows.append((values[step], values[yesterday], values[step - 168]))
    actual, yesterday, last_week = np.array(rows).T
    error = (yesterday + last_week) / 2 - actual  # an untrained model
    assert task.metrics(task.model(), data) == pytest.approx(
        {
            "mae": abs(error).mean(),
            "rmse": np.sqrt(np.mean(error**2)),
            "r2": 1 - np.mean(error**2) / actual.var(),
            "acc": 1 - np.linalg.norm(error) / np.linalg.norm(actual),
            "naive_mae": min(abs(yesterday - actual).mean(), abs(last_week - actual).mean()),
        },
        rel=1e-5,
    )


@pytest.mark.parametrize(
    ("options", "directions"),
    [
        ({}, [True, True, False]),
        ({"model": "LSTM", "resample": "4h"}, [False]),
        ({"model": "blstm", "window": 50, "horizon": "6h"}, [True]),
        ({"window": 12, "horizon": 3}, [True, True, False]),
        ({"resample": "1d", "horizon": "2d"}, [True, True, False]),
    ],
)
def test_every_network_and_span_learns(tmp_path, options, directions):
    task, data = load(tmp_path, **options)
    model = trained(task, data, rounds=12)
    assert [layer.bidirectional for layer in model.layers] == directions
    batch = data.batch(data.train)
    before, after = ((each(batch.inputs, batch.context) - batch.targets).abs().mean() for each in (task.model(), model))
    assert after < 0.97 * before
    assert task.preview(model, data).actual[0] == data.series.iloc[int(data.test[0])]


def test_gaps_and_negative_values_leave_every_figure_finite(tmp_path):
    gappy = (LOAD - 0.5).mask(np.random.default_rng(0).random(len(LOAD)) < 0.05)
    gappy.iloc[500:600] = np.nan
    task, data = load(tmp_path, gappy)
    model = trained(task, data)
    assert not ((data.train > 503) & (data.train < 600 + data.window)).any()
    assert np.isfinite([task.error(model, data), *task.metrics(model, data).values()]).all()


def test_tampering_raises_training_targets_by_30_percent_and_nothing_else(tmp_path):
    task, data = load(tmp_path)
    tampered, origin = task.tampered(data, 1.3), data.train[:1]
    batch = tampered.batch(origin, training=True)
    targets = (batch.targets * batch.spread + batch.level) * data.unit + data.offset
    np.testing.assert_allclose(targets[0], 1.3 * LOAD.iloc[int(origin) :][:24], rtol=1e-5)
    assert torch.equal(batch.inputs, data.batch(origin).inputs)
    assert task.error(task.model(), tampered) == task.error(task.model(), data)


def test_too_little_data_says_how_much_is_enough(tmp_path):
    with pytest.raises(BractError, match=r"too little data.*at least 22 days"):
        load(tmp_path, LOAD.iloc[: 24 * 21])
    assert len(load(tmp_path, LOAD.iloc[: 24 * 22])[1].train)
    with pytest.raises(BractError, match="no value between 2016-04-09 23:00:00 and 2200-01-01"):
        load(tmp_path, pd.concat([LOAD, pd.Series(0.5, [pd.Timestamp("2200-01-01")])]))
    with pytest.raises(BractError, match="never changes"):
        load(tmp_path, LOAD * 0 + 0.1)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_training_on_a_gpu_agrees_with_the_cpu(tmp_path):
    (task, on_cpu), (_, on_gpu) = load(tmp_path), load(tmp_path, device=torch.device("cuda"))
    model = trained(task, on_gpu, rounds=3)
    assert flat(model).is_cuda
    assert task.metrics(model, on_gpu) == pytest.approx(task.metrics(trained(task, on_cpu, rounds=3), on_cpu), rel=0.02)
