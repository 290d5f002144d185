import doctest
import json
import re
from pathlib import Path

import pytest
from public_api import PUBLIC, public

import fluoroforest as ff
from fluoroforest._utils import keys as _keys

ROOT = Path(__file__).parents[2]


def test_the_api_page_lists_every_public_function():
    listed = re.findall(r"^   (\w+\.\w+)$", (ROOT / "docs/api.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(PUBLIC)


def test_every_stored_key_is_documented():
    page = (ROOT / "docs/stored.md").read_text("utf-8")
    values = [value for name, value in vars(_keys).items() if name.isupper()]
    keys = [key for value in values for key in (value if isinstance(value, tuple) else [value])]
    assert [key for key in keys if not re.search(rf"[`\"]{key}[`\"]", page)] == []


def test_tutorials_are_kept_without_outputs():
    notebooks = {path.name: json.loads(path.read_bytes()) for path in ROOT.glob("tutorials/*.ipynb")}
    assert notebooks
    assert [
        name for name, notebook in notebooks.items() if any(cell.get("outputs") for cell in notebook["cells"])
    ] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", [*PUBLIC, "Model"])
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    documented = ff.Model if name == "Model" else public(name)
    example = doctest.DocTestParser().get_doctest(documented.__doc__, {}, name, None, None)
    assert name in "".join(line.source for line in example.examples)
    failures = doctest.DocTestRunner(verbose=False).run(example).failed
    assert failures == 0
