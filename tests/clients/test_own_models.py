"""Awkward models under real encryption, against the plain weighted mean of the sites' own."""

import psutil
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from bract.clients.conduct import Conduct
from bract.clients.layout import Layout
from bract.crypto.fixed import CHUNK, NORM, quantise
from bract.proto.charter import sha256
from bract.proto.errors import BractError
from bract.proto.records import Abstention, Opening, Vote
from bract.simulation import simulate
from own import Federation, own_config


def test_batchnorm_counts_its_batches_and_keeps_every_variance_positive_and_right(tmp_path):
    run = Federation(own_config(tmp_path, "Normed", rounds=5))
    assert run.verdicts == {"accepted"}
    for number in range(1, 6):
        counted, expected = run.changes(number, "2.num_batches_tracked")
        assert counted > 0
        assert abs(counted - expected) <= 0.5
        assert all((run.before[number + 1][f"{layer}.running_var"] > 0).all() for layer in (0, 2))
    assert run.state["2.num_batches_tracked"].dtype == torch.int64
    plain = run.before[5]["0.running_var"] + run.changes(5, "0.running_var")[1]
    assert plain[0] > 1e11 * plain[1]
    assert run.state["0.running_var"].tolist() == pytest.approx(plain.tolist(), rel=0.001, abs=1e-5)
    assert run.error(1, "4.weight") < 0.001
    assert run.accuracy() > 0.9


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_16_bit_model_learns_and_keeps_its_type(tmp_path, dtype):
    run = Federation(own_config(tmp_path, "Narrow", task__dtype=dtype, task__epochs=3))
    assert {tensor.dtype for tensor in run.state.values()} == {getattr(torch, dtype)}
    assert run.error(1, "0.weight") < 4 * torch.finfo(getattr(torch, dtype)).eps
    assert run.accuracy() > 0.9


def test_changes_below_a_16_bit_models_last_bit_add_up(tmp_path):
    options = {"task__counts": [5000], "task__sizes": [1e-4], "task__start": 1.5, "task__dtype": "bfloat16"}
    run = Federation(own_config(tmp_path, "Drift", **options))
    assert float(run.state["0"].double().mean()) - 1.5 == pytest.approx(3e-4, rel=0.2)


def test_tied_weights_travel_and_change_once(tmp_path):
    run = Federation(own_config(tmp_path, "Tied", rounds=1))
    assert run.rounds[0][Opening].parameters == 16 + 4 + 4 + 15
    assert torch.equal(run.state["0.weight"], run.state["2.weight"])
    assert run.error(1, "2.weight") < 1e-4


def test_frozen_layers_stay_as_they_are_and_travel_in_no_update_or_snapshot(tmp_path):
    run = Federation(own_config(tmp_path, "Frozen", rounds=1))
    assert run.rounds[0][Opening].parameters == 16 * 3 + 3
    assert torch.equal(run.state["0.weight"], run.before[1]["0.weight"])
    assert run.error(1, "2.weight") < 1e-4
    packed = run.sites["site-0"].pack(run.model)
    assert set(safetensors.torch.load(packed)) == {"2.weight", "2.bias"}
    assert run.sites["site-1"].unpack(packed) == run.model


@pytest.mark.parametrize("count", [CHUNK - 1, CHUNK + 1, 8 * CHUNK, 8 * CHUNK + 1])
def test_a_parameter_count_just_off_a_ciphertexts_size(tmp_path, count):
    run = Federation(own_config(tmp_path, "Drift", rounds=1, task__counts=[count], task__sizes=[1]))
    actual, expected = run.changes(1, "0")
    assert len(actual) == count
    assert (actual - expected).abs().max() <= run.rounds[0][Opening].bound / NORM / 2


@pytest.mark.parametrize("counts", [[3000, 3000], [3, 70_000], [70_000, 3]])
def test_layers_whose_updates_differ_a_millionfold_are_each_right_from_the_first_round(tmp_path, counts):
    run = Federation(own_config(tmp_path, "Drift", rounds=2, task__counts=counts, task__sizes=[1e3, 1e-3]))
    assert max(run.error(number, key) for number in (1, 2) for key in "01") < 0.01


def test_a_layer_that_outgrows_its_finer_step_spoils_no_other_and_is_right_a_round_later(tmp_path):
    options = {"task__counts": [500, 500], "task__sizes": [1, 1e-6], "task__later": [1, 1]}
    run = Federation(own_config(tmp_path, "Drift", rounds=4, **options))
    assert [round[Opening].gains[1:] > [0] for round in run.rounds] == [True, True, True, False]
    assert max(run.error(3, "0"), run.error(4, "0"), run.error(4, "1")) < 0.001


def test_updates_of_zeros_change_nothing_and_stop_nothing(tmp_path):
    options = {"task__counts": [100], "task__sizes": [0], "task__later": [0.01], "task__start": 1}
    run = Federation(own_config(tmp_path, "Drift", rounds=4, **options))
    assert run.verdicts == {"accepted"}
    assert run.before[3]["0"].tolist() == [1] * 100
    assert run.error(3, "0") < 0.001


def test_a_site_with_no_examples_gives_no_update_but_votes_and_gets_the_model(tmp_path):
    run = Federation(own_config(tmp_path, "Blobs", counts=(200, 0, 150, 100), task__epochs=3))
    assert run.verdicts == {"accepted"}
    assert run.rounds[0].all(Abstention)["site-1"].reason == "it has no training examples"
    assert {(vote.accept, vote.model) for vote in run.rounds[-1].all(Vote).values()} == {(True, sha256(run.model))}
    assert run.error(1, "0.weight") < 1e-4
    assert run.sites["site-1"].metrics(run.model) == {}


def test_a_blending_site_starts_between_the_shared_model_and_its_own(tmp_path):
    run = Federation(
        own_config(tmp_path, "Drift", blend=0.25, rounds=2, task__counts=[50], task__sizes=[1], task__later=[0])
    )
    for site, own in run.trained[1].items():
        assert torch.allclose(run.trained[2][site]["0"], torch.lerp(run.before[2]["0"], own["0"], 0.25))


def test_momentum_carries_the_last_step_on_until_a_veto(tmp_path, monkeypatch):
    options = {"task__counts": [50], "task__sizes": [0], "task__shift": 1, "task__momentum": 0.5}
    monkeypatch.setattr(Conduct, "vote", lambda self, vote: vote.model_copy(update={"accept": vote.round != 4}))
    run = Federation(own_config(tmp_path, "Drift", rounds=6, strategy__name="fedavg", **options))
    # Training adds 1, so the shared model is at 0, 1, 2.5, 4.25, 4.25 again, 5.25 and 6.75.
    starts = [float(state["0"].mean()) for state in run.before.values()]
    assert starts == pytest.approx([0, 1.5, 3.25, 5.125, 4.25, 5.75, 6.75], abs=1e-3)


@pytest.mark.slow
def test_memory_stays_flat_over_200_rounds(tmp_path):
    """A round's update, sum and model each take 160 kB or more, so keeping any one of them would show."""
    options = {"task__counts": [20_000], "task__sizes": [1], "task__linger": 2, "strategy__name": "fedavg"}
    config, sizes = own_config(tmp_path, "Drift", counts=(9, 9, 9), rounds=222, **options), {}

    def measure(round):
        if round.round >= 20 and len(sizes) < 1 + (round.round >= 220):
            launchers = (each for each in psutil.Process().children() if "launcher" in " ".join(each.cmdline()))
            sizes[round.round] = [party.memory_info().rss for each in launchers for party in each.children()]

    simulate(config, out=tmp_path / "run", quiet=True, on_round=measure)
    early, late = sizes.values()
    assert len(early) == 5
    assert max(after - before for before, after in zip(early, late, strict=True)) < 20e6


@given(st.lists(st.tuples(st.integers(1, 300), st.integers(-12, 3)), min_size=1, max_size=5), st.integers(0, 99))
def test_rounding_keeps_every_tensor_to_a_percent_whatever_their_sizes(tensors, seed):
    torch.manual_seed(seed)
    module = nn.ParameterList(torch.zeros(count).double() for count, _ in tensors)
    layout, before = Layout(module, {}), module.state_dict()
    after = {str(index): torch.randn(count).double() * 10.0**power for index, (count, power) in enumerate(tensors)}
    update = layout.change(before, after)
    bound = 4 * float(torch.tensor(update).norm())
    opening = Opening(
        round=1, sites=[], model="0" * 64, parameters=layout.size, bound=bound, gains=layout.gains(update)
    )
    layout.magnify(update, opening)
    new = layout.add(before, quantise(update, bound)[0] * bound / NORM, opening)
    assert all((new[key] - after[key]).norm() < 0.01 * after[key].norm() for key in after)


def test_masks_and_indices_are_not_sent_and_a_model_that_cannot_be_is_refused():
    module = nn.Linear(2, 2)
    module.register_buffer("mask", torch.tensor([0, -torch.inf]))
    module.register_buffer("places", torch.arange(3))
    assert Layout(module, {}).keys == ["weight", "bias"]
    for wrong in (nn.LazyLinear(2), nn.Linear(2, 2, dtype=torch.cfloat), module.requires_grad_(False)):
        with pytest.raises(BractError, match="The model"):
            Layout(wrong, {})
