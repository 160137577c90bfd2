"""Calls a function after a module has been imported, and wraps methods."""
from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

patches: dict[str, list[Callable[[Any], None]]] = {}


def patch_after_import(module_name: str, patch: Callable[[Any], None]) -> None:
    """Calls `patch` with the module once it has been executed, or now if it is already imported."""
    if module_name in sys.modules:
        patch(sys.modules[module_name])
    else:
        patches.setdefault(module_name, []).append(patch)


def copy_metadata(wrapper: Any, original: Any) -> Any:
    """Returns `wrapper` with the name, docstring and signature of `original`."""
    from functools import update_wrapper

    return update_wrapper(wrapper, original)


class PatchingLoader:
    """Wraps a module's loader until the module is executed."""

    def __init__(self, spec: ModuleSpec) -> None:
        self.spec = spec
        self.loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self.spec.loader = module.__loader__ = self.loader
        self.loader.exec_module(module)
        for patch in patches[self.spec.name]:
            patch(module)


class PatchingFinder:
    def __init__(self) -> None:
        self.active_names: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        # Another tool's finder may delegate to all finders, as this one does.
        if name not in patches or name in self.active_names:
            return None
        self.active_names.add(name)
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self.active_names.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = PatchingLoader(spec)  # type: ignore[assignment]
        return spec


def install_finder() -> None:
    sys.meta_path.insert(0, PatchingFinder())
