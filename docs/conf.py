"""Sphinx settings. The build needs no network."""

import os
import shutil
from pathlib import Path

import fluoroforest

project = "fluoroforest"
author = ""
release = version = fluoroforest.__version__

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx_copybutton",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates", "**/.ipynb_checkpoints"]

default_role = "literal"
nitpicky = True
# Other libraries' names, and private types.
nitpick_ignore_regex = [
    ("py:class", r"(?!fluoroforest(\.[A-Za-z]\w*)+$).*"),
    ("py:(func|meth)", r"(?!fluoroforest)\w+\..*"),
]
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
autodoc_member_order = "bysource"
python_use_unqualified_type_names = True
napoleon_custom_sections = ["Returns"]  # prose, which would otherwise be read as a type

myst_enable_extensions = ["deflist"]
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_merge_streams = True
os.environ["TQDM_MININTERVAL"] = "600"  # keeps progress bars out of the pages

html_theme = "sphinx_book_theme"
html_title = project
html_theme_options = {"navbar_persistent": []}
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False
copybutton_exclude = ".linenos, .gp, .go"

# Sphinx reads only what is under docs/.
_docs = Path(__file__).parent
shutil.rmtree(_docs / "tutorials", ignore_errors=True)
(_docs / "tutorials").mkdir()
for _notebook in _docs.parent.glob("tutorials/*.ipynb"):
    (_docs / "tutorials" / _notebook.name).write_bytes(_notebook.read_bytes().replace(b"](../docs/", b"](../"))
