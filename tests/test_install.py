"""Bract as a user installs it, outside the checkout. `.ci/run` sets BRACT_TEST_INSTALL=1."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

pytestmark = pytest.mark.skipif(
    not os.environ.get("BRACT_TEST_INSTALL"), reason="it installs torch: set BRACT_TEST_INSTALL=1"
)
UV = Path(sys.executable).with_name("uv")
AS_ELSEWHERE = """
import multiprocessing, os
vars(os).pop("memfd_create", None)
real = multiprocessing.get_context
multiprocessing.get_context = lambda method=None: real("spawn" if method == "fork" else method)
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.slow
def test_the_demo_runs_from_an_install(tmp_path, source):
    """The install from git also takes the paths of macOS and Windows: no fork, and no file in memory."""

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    run(UV, "venv", "--python", os.environ.get("BRACT_TEST_PYTHON", sys.executable), "venv")
    if source == "wheel":
        run("git", "clone", "--quiet", ROOT, "clone"), run(UV, "build", "--quiet", "--wheel", "--out-dir", ".", "clone")
    package = next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}")
    run(UV, "pip", "install", "--quiet", "--python", "venv", package)
    if source == "git":
        (next(tmp_path.glob("venv/lib/*/site-packages")) / "elsewhere.pth").write_text(
            f"import os; exec({AS_ELSEWHERE!r}, {{}})"
        )
    run("venv/bin/python", "-c", "import torch._dynamo, bract.tasks.forecast.task")  # or each site would compile it
    assert "The ledger passed its audit" in run("venv/bin/bract", "simulate", "--set", "rounds=3", "--out", "run")
    assert "distrusted, and why? shop." in run("venv/bin/bract", "report", "run")
