"""Reading YAML files that people write."""

import os
from typing import Any

import yaml

from .text import existing, read_text

MAX_BYTES = 1 << 20


def read_mapping(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The mapping in a file, with every value as text: a marker named NO is not False."""
    if existing(path).stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of 1 MB for a YAML file. Is it the right file?")
    try:
        found = yaml.load(read_text(path).replace("\xa0", " "), Loader=_TextLoader)  # as copied from a web page
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(
            f"{path} is not valid YAML{line}: {error.problem}. Indent with spaces, and write 'name: value' or '- name'."
        ) from error
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(found, dict):
        raise ValueError(f"{path} must hold lines of the form 'name: value'.")
    return found


class _TextLoader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        found = super().construct_mapping(node, deep)
        if len(found) < len(node.value):  # PyYAML would keep the last in silence
            seen = set()
            for key, _ in node.value:
                if key.value in seen:
                    raise yaml.YAMLError(f"{key.value!r} is given a second time on line {key.start_mark.line + 1}.")
                seen.add(key.value)
        return found
