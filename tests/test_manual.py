"""The manual's links, keys and commands. With BRACT_TEST_MANUAL=1, each page's examples are run in order."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer

from bract.cli.main import app
from bract.proto.settings import load_terms
from bract.simulation import DEMO, simulate
from bract.strategies import check_strategy
from bract.tasks import TASKS, options_of
from bract.tasks.training import TableOptions
from pictures import picture, write_pictures
from roads import reactions, rings, saved, traffic
from support import BRACT, ROOT, small_config

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SITES = ("north", "south", "east")
ELSEWHERE = r"make|docker|pip|source|export |flwr|flower-|pytest near"
ELSEWHERE += r"|bract (policy|market (?!simulate))|.* (hub|site|ray)\b(?!s)|.*/hub"
"""Lines that install, or need other machines or many minutes. CI and the tests of those features run their like."""
QUICK = """#!/bin/sh
case $1 in simulate|arena) set -- "$@" --set rounds=2;; esac
case "$*" in *--attack*) ;; arena*) set -- "$@" --attack tamper;; esac
exec {bract} "$@"
"""


def blocks(page, *kinds):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [(kind, text.replace("\\\n", "")) for kind, text in found if kind in kinds]


def test_every_link_leads_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / (file or page.name)
            assert target.exists(), (page.name, file)
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles], (page, anchor)
        assert page.name in "README.md" + PAGES[0].read_text("utf-8")


def test_the_table_of_keys_is_the_schemas_and_every_option_is_on_a_page():
    assert runpy.run_path(ROOT / "docs" / "keys.py")["page"]() == (ROOT / "docs/configuration.md").read_text("utf-8")
    for task in TASKS.built_in:
        pages = ["data", "models", {"mnist": "arena"}.get(task, task)]
        text = "".join((ROOT / "docs" / f"{page}.md").read_text("utf-8") for page in pages)
        assert [
            key for key in {*options_of(task).model_fields, *TableOptions.model_fields} if f"`{key}`" not in text
        ] == []


def test_every_command_has_the_options_that_the_manual_gives_it():
    lines = [line for page in PAGES for _, text in blocks(page, "sh") for line in text.splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("bract ")]
    assert len(commands) > 40
    for words in commands:
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert {word for word in words if word.startswith("--")} <= {o for p in command.params for o in p.opts}, words


def meters(folder, run=None):
    for name, site in zip(SITES, ("trade", "evening", "plant"), strict=True):
        rows = (DEMO.parent / f"{site}.csv").read_text().splitlines()[: 24 * 60]
        for place in (folder, folder / "meters"):
            place.mkdir(exist_ok=True), (place / f"{name}.csv").write_text("\n".join(rows))
    (folder / "tables").mkdir(), tables(folder / "tables")
    small_config(folder, ["trade", "evening", "plant", "office", "shop"])
    return run and simulate(folder / "federation.toml", out=folder / "runs" / run, quiet=True)


def tables(folder):
    for seed, name in enumerate([*SITES, "new", *"ABCT"] if folder.name != "tables" else SITES):
        saved(rings(300, seed).rename(columns={"label": "grade"}), folder / f"{name}.csv")


def emissions(folder):
    for seed, name in enumerate([*SITES, "candidates"]):
        table = reactions(300, seed).drop(columns="catalyst")
        saved(
            table.assign(NOX=50 + 10 * table.pop("yield")).drop(columns="yield", errors="ignore"),
            folder / f"{name}.csv",
        )


def exports(folder):
    meters(folder, "load"), (folder / "labs").mkdir(), emissions(folder / "labs")
    shutil.move(folder / "labs" / "candidates.csv", folder)
    settings = {"rounds": 2, "task.target": "NOX", "task.classes": [60, 70]}
    simulate(folder / "labs", out=folder / "runs" / "nox", settings=settings, baselines=False, quiet=True)


def tracks(folder):
    for seed, name in enumerate([*SITES, "now"]):
        saved(traffic(seed=seed), folder / f"{name}.csv")


def modules(folder, trained=False):
    shutil.copytree(ROOT / "examples", folder / "examples")
    knowledge = Path(shutil.copy(ROOT / "examples" / "solar" / "knowledge.toml", folder))
    for number, kind in enumerate(tomllib.loads(knowledge.read_text())["classes"]):
        (folder / "ir_solar" / kind).mkdir(parents=True)
        for seed in range(12):
            picture("wet", 100 * number + seed).save(folder / "ir_solar" / kind / f"{seed}.png")
    picture("wet", 0).save(folder / "module.jpg"), (folder / "flight.csv").write_text("image\nmodule.jpg")
    config = folder / "examples" / "solar" / "federation.toml"
    config.write_text(config.read_text().replace("[task]", '[task]\nweights = "none"\nlayers = 2'))
    if trained:
        simulate(
            config, out=folder / "runs/solar", settings={"rounds": 1, "split.data": folder / "ir_solar"}, quiet=True
        )
        shutil.copytree(folder / "runs/solar", folder / "runs/solar50")


def ledgers(folder):
    shutil.copytree(meters(folder, "first").folder, folder / "DIR"), shutil.copytree(folder / "DIR", folder / "OTHER")


GIVEN = {
    "README": meters,
    "arena": meters,
    "data": meters,
    "decisions": lambda folder: modules(folder, trained=True),
    "export": exports,
    "labelling": tables,
    "ledger": ledgers,
    "market": tables,
    "models": lambda folder: write_pictures(folder / "photos"),
    "predict": lambda folder: meters(folder, "first"),
    "report": lambda folder: meters(folder, "first"),
    "simulation": meters,
    "tabular": emissions,
    "trajectory": tracks,
    "vision": modules,
}


@pytest.mark.skipif(not os.environ.get("BRACT_TEST_MANUAL"), reason="it takes minutes: set BRACT_TEST_MANUAL=1")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh", "python", "toml")], ids=lambda p: p.stem)
@pytest.mark.slow
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    """On small made-up data, with two rounds, and with one attack where all are the default."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    GIVEN.get(page.stem, bool)(tmp_path)
    (shim := tmp_path / ".bin" / "bract").parent.mkdir()
    shim.write_text(QUICK.format(bract=shlex.quote(BRACT[0]))), shim.chmod(0o755)
    environment = os.environ | {
        "PATH": os.pathsep.join(map(str, [shim.parent, Path(sys.executable).parent, os.defpath]))
    }

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stdout[-2000:]}{done.stderr[-2000:]}"

    for kind, text in blocks(page, "sh", "python", "toml"):
        named = re.match(r"# (\w+\.(py|toml))\b", text)
        (path := tmp_path / (named[1] if named else f"example.{kind.replace('python', 'py')}")).write_text(text)
        if kind == "toml" and not re.search(r"^\[(solutions|superlink)", text, re.MULTILINE):
            check_strategy(load_terms(path), tmp_path)
        elif kind == "python" and not named:
            compile(text, page.name, "exec")
            if not re.search(r"grid=grid|hub", text):
                run(sys.executable, *["-m", "pytest"] * ("def test_" in text), path.name)
        for line in text.splitlines() if kind == "sh" else ():
            command = line.partition("#")[0]
            if command.strip() and not (
                re.match(ELSEWHERE, command) or re.search("FINGERPRINT|PAYLOADS|CLASS", command)
            ):
                run("sh", "-c", command)
