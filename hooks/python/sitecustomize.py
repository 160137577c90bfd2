"""Installs pgtangle's hooks, and then imports the sitecustomize module that this one shadows."""
import os
import sys

# Any Python on the machine may load this file, and an older one cannot parse the hooks.
pgtangle_hooks = __import__("pgtangle_hooks") if sys.version_info >= (3, 8) else None
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
if pgtangle_hooks:
    pgtangle_hooks.install_hooks()

this_module = sys.modules.pop(__name__)
try:
    __import__("sitecustomize")
except ImportError as error:
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
finally:
    # The import that executes this file expects an entry.
    sys.modules.setdefault("sitecustomize", this_module)
