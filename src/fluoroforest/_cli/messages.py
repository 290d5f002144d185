"""What the commands say: progress on stderr, and results on stdout."""

import re
import sys

# The library's messages name Python's arguments.
_OPTIONS = {
    r"overwrite=True": "--overwrite-labels",
    r"ignore_missing=True": "--ignore-missing",
    r"images=True": "--copy-images",
    r"images=False": "--no-copy-images",
    r"column=": "--label-column ",
    r"sample=": "--label-sample ",
    r"unit=": "--label-unit ",
    r"ff\.pp\.segment(?!\()": "with --segment watershed",
    r"ff\.tl\.(annotate|sample)(?!\()": "fluoroforest annotate",
    r"ff\.pp\.add_labels(?!\()": "--labels",
} | {
    f"{name}=": f"--{name.replace('_', '-')} "
    for name in (
        "masks channels table nuclei background mask_page pixel_size nuclear membrane diameter expand extras "
        "compartment statistic meta markers table_key layer library_key batch_key label_key by n_folds groupby n_jobs "
        "cell_types journal port prior"
    ).split()
}


def say(text: str) -> None:
    """Report progress."""
    print(text, file=sys.stderr, flush=True)


def one_line(message: str) -> str:
    """A message of the library on a single line, with options as they are typed here."""
    for python, option in _OPTIONS.items():
        # Not inside a path or a Python call, and not where it takes a mapping, which cannot be typed.
        message = re.sub(rf"(?<!\S){python}(?!\{{)(?![^()]*\))(\[\.\.\.\])?", option, message)
    message = re.sub(r"(--[\w-]+) ([.,;:])(?=\s|$)", r"\1\2", message)
    return "".join(c if c.isprintable() else "?" for c in " ".join(message.split()))
