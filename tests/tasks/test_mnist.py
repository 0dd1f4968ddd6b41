import gzip
from contextlib import suppress

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bract.proto.config import Split
from bract.proto.errors import BractError
from bract.simulation import simulate
from bract.tasks.mnist.idx import read_part
from bract.tasks.mnist.task import Digits, Mnist
from bract.tasks.split import deal
from digits import digits_config, idx, write_digits
from support import shared

IMAGES = "train-images-idx3-ubyte"


def test_mnist_reads_as_published():
    images, labels = read_part(shared("mnist"), "t10k")
    assert (images.shape, labels[:5].tolist()) == ((10_000, 28, 28), [7, 2, 1, 0, 4])


def test_unzipped_and_renamed_files_read_the_same(tmp_path):
    expected = read_part(write_digits(tmp_path, (20, 5)), "train")
    for path in list(tmp_path.iterdir()):
        (tmp_path / path.stem.replace("-idx", ".idx").upper()).write_bytes(gzip.decompress(path.read_bytes()))
        path.unlink()
    assert all(np.array_equal(*two) for two in zip(read_part(tmp_path, "train"), expected, strict=True))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (idx(np.zeros((20, 28, 28)))[:-1], "does not hold the 20 items"),
        (idx(np.zeros((19, 28, 28))), "19 train images but 20 labels"),
        (idx(np.zeros((20, 32, 32))), "not an IDX file of 28 by 28"),
        (idx(np.zeros((0, 28, 28))).replace(bytes(4), b"\xff" * 4), "4,294,967,295 items"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, content, words):
    (write_digits(tmp_path, (20, 5)) / f"{IMAGES}.gz").write_bytes(gzip.compress(content))
    with pytest.raises(BractError, match=words):
        read_part(tmp_path, "train")


@given(st.integers(0, 60), st.binary(max_size=4), st.booleans())
def test_a_damaged_file_gives_its_images_or_an_error(tmp_path, at, noise, zipped):
    path = write_digits(tmp_path, (3, 1)) / f"{IMAGES}.gz"
    content = path.read_bytes() if zipped else gzip.decompress(path.read_bytes())
    content = content[:at] + noise + content[at + len(noise) :]
    path.write_bytes(content if zipped else gzip.compress(content))
    with suppress(BractError):
        assert read_part(tmp_path, "train")[0].shape == (3, 28, 28)


@given(st.integers(0, 99), st.integers(1, 12), st.sampled_from([None, 0.01, 0.3, 100]))
def test_a_trimmed_split_gives_sites_equally_many_and_no_example_twice(seed, sites, alpha):
    labels = np.random.default_rng(seed).integers(10, size=5000)
    parts = list(deal(labels, Split(data="", sites=sites, dirichlet=alpha, trim=True), seed).values())
    assert len(set(np.concatenate(parts))) == sum(map(len, parts))
    assert max(map(len, parts)) - min(map(len, parts)) <= 10
    largest = np.mean([np.bincount(labels[part]).max() / len(part) for part in parts])
    assert largest < 0.16 if alpha in (None, 100) else largest > 0.2


def test_the_metrics_are_accuracy_and_the_mean_f1_of_the_classes():
    truth, said = torch.tensor([0, 0, 0, 1, 1, 2]), torch.tensor([0, 0, 1, 1, 1, 0])
    data = Digits(torch.zeros(10), torch.zeros(10), torch.eye(10)[said], truth)
    expected = {"accuracy": 4 / 6, "macro_f1": (2 / 3 + 4 / 5 + 0) / 3}
    assert Mnist({}).metrics(torch.nn.Identity(), data) == pytest.approx(expected)


def test_a_simulation_splits_one_data_set_among_its_sites(tmp_path):
    settings = {"sites.site-2.attack": "sign-flip", "encryption": "none"}
    sites = simulate(digits_config(tmp_path), out=tmp_path / "run", settings=settings, quiet=True).summary.sites
    assert [name for name, site in sites.items() if site.weight < 0.05] == ["site-2"]
    assert sites["site-1"].metrics["accuracy"] > 0.9
