"""Nested dataclasses as a JSON header and named arrays, the form in which files and ``uns`` hold them."""

import dataclasses
import json
import typing
from collections.abc import Mapping
from typing import Any

import numpy as np

HEADER = "header"


def flatten(value: Any, version: int) -> dict[str, Any]:
    """The arrays of a dataclass under dotted names, and everything else as JSON text."""
    arrays: dict[str, Any] = {}

    def plain_fields(part: Any, prefix: str) -> dict[str, Any]:
        plain: dict[str, Any] = {}
        for field in dataclasses.fields(part):
            item = getattr(part, field.name)
            if isinstance(item, np.ndarray):
                arrays[prefix + field.name] = item
            elif isinstance(item, tuple) and all(map(dataclasses.is_dataclass, item)):
                plain[field.name] = [plain_fields(one, f"{prefix}{field.name}.{i}.") for i, one in enumerate(item)]
            else:
                nested = dataclasses.is_dataclass(item)
                plain[field.name] = plain_fields(item, f"{prefix}{field.name}.") if nested else item
        return plain

    return {HEADER: json.dumps({"version": version, **plain_fields(value, "")}), **arrays}


def restore[T](cls: type[T], stored: Mapping[str, Any], version: int) -> T:
    """The inverse of `flatten`, for formats up to `version`."""
    header = json.loads(str(stored[HEADER]))
    if header["version"] > version:
        raise ValueError(
            f"it has format version {header['version']}, from a newer fluoroforest, and this one reads up to "
            f"version {version}. Upgrade fluoroforest"
        )

    def build(part: Any, plain: Mapping[str, Any], prefix: str) -> Any:
        fields: dict[str, Any] = {}
        newer = {field.name for field in dataclasses.fields(part) if field.default is not dataclasses.MISSING}
        for name, hint in typing.get_type_hints(part).items():
            nested = [option for option in (hint, *typing.get_args(hint)) if dataclasses.is_dataclass(option)]
            if name not in plain:
                # An older format lacks the fields that came later, which have defaults.
                if prefix + name in stored or name not in newer:
                    fields[name] = np.asarray(stored[prefix + name])
            elif nested and typing.get_origin(hint) is tuple:
                fields[name] = tuple(build(nested[0], one, f"{prefix}{name}.{i}.") for i, one in enumerate(plain[name]))
            elif nested and plain[name] is not None:
                fields[name] = build(nested[0], plain[name], f"{prefix}{name}.")
            else:
                fields[name] = plain[name]
        return part(**fields)

    return build(cls, header, "")
