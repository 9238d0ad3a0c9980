"""Python's operators, its built-ins, `math` and NumPy, each decomposed into primitives. A file holds one family.

A decomposition is also its own type rule: inference runs it on a scratch graph and reads the type of the result.
"""

import importlib
import pkgutil

for _family in pkgutil.walk_packages(__path__, f"{__name__}."):
    if not _family.name.startswith(f"{__name__}.scipy."):
        importlib.import_module(_family.name)  # this declares its rules
