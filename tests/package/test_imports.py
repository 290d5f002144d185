import ast
import graphlib
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from public_api import NAMESPACES

import fluoroforest as ff
from fluoroforest.cli import main

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]

LAYERS = [
    ["_utils"],
    ["_imaging", "_learning"],
    ["_cells"],
    ["_formats"],
    ["_tissue"],
    ["_labels"],
    ["_classify", "_export"],
    ["_viewer"],
    NAMESPACES,
    ["_cli"],
    ["cli", "__main__", "__init__"],
]

# Libraries that come with a declared one, and are used only along with it.
BROUGHT_BY = {"csbdeep": "stardist", "ipython": "anywidget"}


@pytest.fixture(scope="module")
def imports():
    """For each top-level module or folder: those of the package that it imports, and the outside ones."""
    inside, outside = {}, {}
    for path in (ROOT / "src/fluoroforest").rglob("*.py"):
        module = path.relative_to(ROOT / "src").with_suffix("").parts
        targets = []
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                targets += [alias.name.split(".") for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = [*module[: -node.level], *filter(None, (node.module or "").split("."))]
                targets += [[*base, alias.name] for alias in node.names]
        part = module[1]
        inside.setdefault(part, set()).update(
            t[1] for t in targets if t[0] == "fluoroforest" and t[1:2] not in ([], [part])
        )
        outside.setdefault(part, set()).update({t[0] for t in targets} - {"fluoroforest", *sys.stdlib_module_names})
    return inside, outside


def reached(inside, part):
    return {found for direct in inside.get(part, ()) for found in {direct, *reached(inside, direct)}}


def names(requirements):
    return {canonicalize_name(Requirement(text).name) for text in requirements}


def test_a_folder_imports_only_from_those_before_it(imports):
    inside, _ = imports
    graphlib.TopologicalSorter(inside).prepare()  # raises on a cycle
    rank = {part: i for i, layer in enumerate(LAYERS) for part in layer}
    assert set(inside) == set(rank)
    for part, imported in inside.items():
        for other in imported & set(rank):
            assert rank[other] < rank[part] or {part, other} <= set(NAMESPACES), f"{part} imports {other}"


@pytest.mark.parametrize(("core", "other"), [("_learning", "_imaging"), ("_imaging", "_learning")])
def test_the_array_cores_know_neither_tables_nor_each_other(imports, core, other):
    inside, outside = imports
    assert other not in reached(inside, core)
    for part in {core, *reached(inside, core)}:
        assert not outside[part] & {"anndata", "spatialdata"}, part


def test_the_command_line_calls_only_the_public_api(imports):
    inside, _ = imports
    plumbing = {"__version__", "_utils", "_cells"}
    assert inside["cli"] | inside["_cli"] <= {"_cli", "Model", *NAMESPACES, *plumbing}


def test_importing_the_package_loads_nothing_heavy():
    script = f"""
import sys
before = set(sys.modules)
from fluoroforest import {", ".join(NAMESPACES)}
print(*{{name.partition(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names)
"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert set(loaded.split()) == {"fluoroforest", "lazy_loader"}


def test_every_import_is_declared_and_every_dependency_is_used(imports):
    _, outside = imports
    providers = packages_distributions()
    declared = names(PROJECT["dependencies"]).union(*map(names, EXTRAS.values()))
    used = set()
    for module in set().union(*outside.values()):
        found = {BROUGHT_BY.get(name, name) for name in names(providers.get(module, [module]))}
        assert found & declared, f"{module} is imported but not declared"
        used |= found
    loaded_by_others = {"tensorflow", "bioio-lif", "bioio-nd2", "xsdata"}  # by StarDist and bioio
    assert declared - used == loaded_by_others | names(EXTRAS["notebook"])


def test_every_dependency_has_a_lower_bound():
    required = [*PROJECT["dependencies"], *(text for extra in EXTRAS.values() for text in extra)]
    assert [text for text in required if ">=" not in text] == []


def test_the_lock_file_pins_every_dependency_and_names_no_index():
    lock = (ROOT / "requirements.lock").read_text("utf-8")
    assert names(PROJECT["dependencies"]) <= set(re.findall(r"^([\w-]+)==", lock, re.M))
    assert "://" not in lock


def installed_by(message):
    return names(re.findall(r"[^\s'\"]+", message.partition("pip install ")[2]))


@pytest.mark.parametrize("extra", ["cellpose", "stardist"])
def test_a_missing_segmenter_gives_a_command_that_installs_it(monkeypatch, extra):
    monkeypatch.setitem(sys.modules, extra, None)
    sdata = ff.io.read_images(np.ones((1, 32, 32)), channels=["DAPI"])
    with pytest.raises(ImportError) as error:
        ff.pp.segment(sdata, extra)
    assert installed_by(str(error.value)) == names(EXTRAS[extra])


def test_a_missing_cluster_library_gives_a_command_that_installs_it(monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(sys.modules, "distributed", None)
    stored = Path(__file__).parent / "stored/1"
    options = ["--model", stored / "model.npz", "-o", tmp_path / "out.csv", "--scheduler", "unused"]
    assert main(list(map(str, ["predict", stored / "typed.h5ad", *options]))) == 1
    assert installed_by(capsys.readouterr().err) == names(EXTRAS["distributed"])
