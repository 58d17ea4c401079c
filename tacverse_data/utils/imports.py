"""Lazy package attributes, which keep `--help` and worker process startup fast."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def create_lazy_getattr(package_name: str, submodules: Mapping[str, str]) -> Callable[[str], Any]:
    """Return a module-level `__getattr__` that imports each attribute from its submodule on access.

    `submodules` maps attribute names to submodule names. An attribute that maps to its own name is the
    submodule itself.
    """

    def get_attribute(name: str) -> Any:
        if name not in submodules:
            raise AttributeError(f"module {package_name!r} has no attribute {name!r}")
        module = import_module(f"{package_name}.{submodules[name]}")
        return module if submodules[name] == name else getattr(module, name)

    return get_attribute
