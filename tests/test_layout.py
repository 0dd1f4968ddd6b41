import ast
import subprocess
import sys
import tomllib

from support import ROOT

ROWS = [
    ["proto"],
    ["crypto"],
    ["ledger", "strategies", "tasks"],
    ["server", "clients"],
    ["market"],
    ["decisions"],
    ["audit"],
    ["report"],
    ["federation"],
    ["simulation"],
    ["cli"],
]
ROW = {folder: number for number, row in enumerate(ROWS) for folder in row}


def imported_folders(path):
    package = ("bract", *path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, module = getattr(node, "level", 0), getattr(node, "module", None)
            start = [*(package[: len(package) - level + 1] if level else ()), *(module.split(".") if module else ())]
            names = ([*start, *alias.name.split(".")] for alias in node.names)
            yield from (name[1] for name in names if name[0] == "bract")


def test_each_folder_imports_only_from_rows_above():
    edges = {(own, other) for own in ROW for path in (ROOT / own).rglob("*.py") for other in imported_folders(path)}
    assert ("cli", "simulation") in edges
    assert {(own, other) for own, other in edges if own != other and ROW[other] >= ROW[own]} == set()


def test_every_package_is_in_a_row_and_in_the_wheel():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(ROW)
    found = {".".join(("bract", *p.relative_to(ROOT).parts[:-1])) for f in ROW for p in (ROOT / f).rglob("__init__.py")}
    assert set(tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]) == found


def test_server_ledger_audit_and_report_import_no_torch():
    modules = "bract.server.app, bract.ledger.service, bract.audit, bract.report.page, bract.simulation.compose"
    modules += ", bract.federation, bract.federation.market"
    subprocess.run([sys.executable, "-P", "-c", f"import sys, {modules}; sys.exit('torch' in sys.modules)"], check=True)
