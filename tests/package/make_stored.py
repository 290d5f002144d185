"""Write a folder of files in today's formats, from simulated cells. Run it once when a format's version is raised.

python tests/package/make_stored.py tests/package/stored/N
"""

import json
import os
import sys
from pathlib import Path

import numpy as np

import fluoroforest as ff
from fluoroforest._labels.editor import LabelEditor
from fluoroforest._labels.journal import Journal
from fluoroforest._labels.label_set import LabelSet
from fluoroforest._labels.readings import answer_frame

TREE = {"Tumour": "PanCK+", "Immune": {"markers": "CD45+", "T": "CD3+", "Mono/Neu": "CD3-"}}
TYPES = {"Tumour": "Tumour", "CD4 T": "T", "CD8 T": "T", "Macrophage": "Mono/Neu", "Neutrophil": "Mono/Neu"}


def answer(table, path, annotator, rows, names, state=None):
    question = LabelSet.of(table, state=state).question
    editor = LabelEditor(lambda: table, Journal(path, annotator, state), sorted(set(names)), question)
    editor.label(answer_frame(rows, annotator, False, list(names), None), [None] * len(rows), "key", 2.5)
    return editor


def main(folder):
    os.environ["LOGNAME"] = "user"
    folder.mkdir()
    journal, cells = folder / "labels.jsonl", ff.datasets.cells(300, n_samples=2, n_markers=7)
    cells = cells[cells.obs["cell_type"].isin(TYPES)].copy()
    truth, raw = cells.obs["cell_type"].map(TYPES).to_numpy(object), cells.copy()
    ff.pp.normalize(cells)
    ff.pp.add_types(cells, TREE)
    ff.tl.sample(cells, 12, strategy="audit")
    rows = np.union1d(np.flatnonzero(cells.obs["ff_audit"]), np.arange(0, cells.n_obs, 6))
    editor = answer(cells, journal, "A", rows, truth[rows])
    editor.exclude(np.setdiff1d(np.arange(10), rows)[:2], True)
    editor.rename_type("T", "γδ T")
    answer(cells, journal, "B", rows[truth[rows] == "T"][:2], ["Mono/Neu", "γδ T"])
    ff.pp.add_state(cells, "FOXP3", within="γδ T")
    ff.tl.classify(cells)
    rows = np.flatnonzero(truth == "T")[:8]
    is_bright = (signal := np.ravel(raw[rows, "FOXP3"].X)) > np.median(signal)
    answer(cells, journal, "A", rows, np.where(is_bright, "positive", "negative").tolist(), "FOXP3")

    ff.tl.classify(cells)
    model = ff.get.model(cells)
    cells.obs["truth"] = np.where(truth == "T", "γδ T", truth)
    ff.tl.evaluate(cells, model, label_key="truth")
    ff.tl.learning_curve(cells)
    ff.tl.audit(cells)
    ff.io.write(cells, folder / "typed.h5ad")
    model.save(folder / "model.npz")

    raw.X *= np.linspace(0.7, 1.4, raw.n_vars, dtype="f4")
    ff.tl.predict(raw, model)
    frames = {
        name: getattr(ff.get, name)(cells) for name in ("cv_metrics", "abundances", "learning_curve", "suspect_labels")
    }
    frames |= {"evaluation": ff.get.confusion(cells, scores="evaluation"), "restained": ff.get.probabilities(raw)[::10]}
    expected = {name: json.loads(frame.to_json(orient="split", double_precision=6)) for name, frame in frames.items()}
    expected["journal"] = {
        "labels": cells.obs["ff_label"].dropna().to_dict(),
        "excluded": list(cells.obs_names[cells.obs["ff_qc"] == "excluded"]),
        "audit": list(cells.obs_names[cells.obs["ff_audit"]]),
    }
    expected["state"] = {
        "answers": cells.obs["ff_state_FOXP3_label"].dropna().to_dict(),
        "restained": raw.obs["ff_state_FOXP3"].dropna().to_dict(),
    }
    (folder / "expected.json").write_text(json.dumps(expected))
    journal.with_suffix(".jsonl.lock").unlink(missing_ok=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
