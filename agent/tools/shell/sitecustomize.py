"""Makes matplotlib fall back to the font in $CJK_FONT, whichever fonts a style or a script asks for.

Python imports this from PYTHONPATH as it starts. It waits for matplotlib to be imported, which is slow.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType
    from typing import Any


def add_fallback(font_manager: ModuleType, font: str) -> None:
    set_family = font_manager.FontProperties.set_family

    def set_with_fallback(self: Any, family: object) -> None:
        set_family(self, family)
        if font not in self.get_family():
            set_family(self, [*self.get_family(), font])

    font_manager.FontProperties.set_family = set_with_fallback


class FontHook:
    def find_spec(self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "matplotlib.font_manager" else None
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_adjust(module: ModuleType) -> None:
                import logging

                # A missing font is logged once for each label. A missing character still gives a warning.
                logging.getLogger(name).setLevel(logging.ERROR)
                load(module)
                if os.environ.get("CJK_FONT"):
                    add_fallback(module, os.environ["CJK_FONT"])

            spec.loader.exec_module = load_and_adjust  # type: ignore[method-assign]
        return spec


sys.meta_path.insert(0, FontHook())

if __name__ == "sitecustomize":
    # This file hides the installation's own of that name.
    hidden = PathFinder.find_spec(__name__, [folder for folder in sys.path if folder != os.path.dirname(__file__)])
    if hidden and hidden.loader:
        hidden.loader.exec_module(sys.modules[__name__])
