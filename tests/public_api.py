"""The public functions, by the names that users call them."""

import fluoroforest as ff

NAMESPACES = ["datasets", "get", "io", "pl", "pp", "tl"]
PUBLIC = [f"{namespace}.{name}" for namespace in NAMESPACES for name in getattr(ff, namespace).__all__]


def public(name):
    namespace, function = name.split(".")
    return getattr(getattr(ff, namespace), function)
