"""Check that an installed fluoroforest runs its demo and serves its viewer. Run it in an empty folder."""

import re
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

command = Path(sys.executable).with_name("fluoroforest")
assert (files("fluoroforest") / "py.typed").is_file()
subprocess.run([command, "demo"], check=True)

serving = [command, "demo", "--annotate", "--no-browser"]
with subprocess.Popen(serving, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as viewer:
    try:
        url = next(found[0] for line in viewer.stdout if (found := re.search(r"http://127\.0\.0\.1\S+", line)))
        page = build_opener(ProxyHandler({})).open(url, timeout=60).read().decode()
    finally:
        viewer.kill()
assert "fluoroforest" in page and "<script" in page
