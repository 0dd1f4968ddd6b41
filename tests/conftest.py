import pytest
from hypothesis import HealthCheck, settings

from bract.simulation import simulate
from lab import Lab
from pictures import pictures_config
from support import small_config

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A small encrypted run, as `simulate` leaves it."""
    folder = tmp_path_factory.mktemp("finished")
    return simulate(small_config(folder), out=folder / "run", quiet=True)


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The same run by a real federation, with a note of all that the server and the ledger received."""
    with Lab(tmp_path_factory.mktemp("undisturbed")) as lab:
        lab.start_tapped()
        lab.model = lab.finish()
    return lab


@pytest.fixture(scope="session")
def inspected(tmp_path_factory):
    """A small encrypted run of task `vision`, beside its sites' folders. Site `a` has a damaged image."""
    folder = tmp_path_factory.mktemp("inspected")
    config = pictures_config(folder)
    (folder / "a" / "wet" / "<b>torn.jpg").write_bytes(b"\xff\xd8\xff")
    return simulate(config, out=folder / "run", quiet=True)
