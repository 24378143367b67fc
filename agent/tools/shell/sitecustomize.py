"""Makes matplotlib fall back to the font in $CJK_FONT, whichever fonts a style or a script asks for.

Python imports this from PYTHONPATH as it starts. It waits for matplotlib to be imported, which is slow.
"""

import os
import sys
from importlib.machinery import PathFinder


def add_fallback(font_manager, font):
    set_family = font_manager.FontProperties.set_family

    def set_with_fallback(self, family):
        set_family(self, family)
        if font not in self.get_family():
            set_family(self, [*self.get_family(), font])

    font_manager.FontProperties.set_family = set_with_fallback


class FontHook:
    def find_spec(self, name, path=None, target=None):
        spec = PathFinder.find_spec(name, path) if name == "matplotlib.font_manager" else None
        if spec:
            load = spec.loader.exec_module

            def load_and_adjust(module):
                import logging

                # A missing font is logged once for each label. A missing character still gives a warning.
                logging.getLogger(name).setLevel(logging.ERROR)
                load(module)
                if os.environ.get("CJK_FONT"):
                    add_fallback(module, os.environ["CJK_FONT"])

            spec.loader.exec_module = load_and_adjust
        return spec


sys.meta_path.insert(0, FontHook())

if __name__ == "sitecustomize":
    # This file hides the installation's own of that name.
    hidden = PathFinder.find_spec(__name__, [folder for folder in sys.path if folder != os.path.dirname(__file__)])
    if hidden and hidden.loader:
        hidden.loader.exec_module(sys.modules[__name__])
