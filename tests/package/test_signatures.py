import inspect
import re
from collections import defaultdict

import pytest
from public_api import PUBLIC, public

from fluoroforest._utils.docs import _SHARED

# Words whose default depends on the job. Any other name has one default in every function.
OWN_DEFAULTS = {"by", "method", "model", "n", "path", "size"}

# Where a function says more exactly what a shared argument applies to. Elsewhere the description is the shared one.
OWN_WORDS = {
    "data": {"get.crops", "pl.channels", "pl.gallery", "pl.spatial", "pp.quantify", "pp.segment"}
    | {"pl.comparison", "pl.report", "tl.compare"},
    "key": {"io.write"},
    "label_key": {"tl.audit", "tl.predict"},
    "layer": {"io.write", "pl.qc", "pp.normalize", "pp.qc", "tl.evaluate", "tl.predict"},
    "library_key": {"pl.qc"},
    "markers": {"get.crops", "io.read_table", "io.write", "pp.quantify"}
    | {"pl.channels", "pl.gallery", "pl.marker_panel", "pl.pca"},
    "n_jobs": {"pp.segment"},
    "table_key": {"pp.quantify"},
}


def parameters(name):
    return inspect.signature(public(name)).parameters


def descriptions(name):
    section = re.search(r"^Parameters\n-+\n(.*?)\n\n\w+\n---", inspect.getdoc(public(name)), re.M | re.S)[1]
    entries = re.findall(r"^(\w.*)((?:\n .*)*)", section, re.M)
    return {argument: " ".join(text.split()) for names, text in entries for argument in names.split(", ")}


def test_an_argument_has_one_default_everywhere():
    defaults = defaultdict(lambda: defaultdict(list))
    for name in PUBLIC:
        for argument, parameter in parameters(name).items():
            if argument not in OWN_DEFAULTS and parameter.default is not parameter.empty:
                defaults[argument][repr(parameter.default)].append(name)
    assert {argument: dict(found) for argument, found in defaults.items() if len(found) > 1} == {}
    assert list(defaults["rng"]) == ["0"]


def test_a_shared_argument_has_one_description_everywhere():
    reworded = [
        (name, argument)
        for name in PUBLIC
        for argument, text in descriptions(name).items()
        if text != _SHARED.get(argument, text) and name not in OWN_WORDS.get(argument, ())
    ]
    assert reworded == []


@pytest.mark.parametrize("name", PUBLIC)
def test_every_argument_is_described(name):
    assert {argument for argument, text in descriptions(name).items() if text} == set(parameters(name))


@pytest.mark.parametrize("name", PUBLIC)
def test_signatures_follow_the_conventions(name):
    found = parameters(name)
    positional = [argument for argument, parameter in found.items() if parameter.kind is not parameter.KEYWORD_ONLY]
    assert set(positional) & set(_SHARED) <= {"data", "markers"}
    assert not {"adata", "sdata", "seed", "random_state", "inplace", "sample_key", "n_threads"} & set(found)
    if "data" in found:
        assert positional[0] == "data"
        assert "table_key" in found or name == "pp.segment"
    if name.startswith(("get.", "pl.")):
        assert not {"copy", "key_added"} & set(found)
    assert public(name).__module__ == "fluoroforest.{}._{}".format(*name.split("."))
