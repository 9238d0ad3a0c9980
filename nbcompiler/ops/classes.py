"""Which of the user's classes the compiler can see through, and how Python finds their attributes."""

from __future__ import annotations

import abc
import os
import site
import sys
import sysconfig
from typing import Any

from nbcompiler.ir.literals import UNBOUND

INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), "<frozen")
"""Code that lies here is a library's, and is called as it is."""
PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

HOOKS = ("__getattr__", "__getattribute__", "__new__", "__del__")
HEAP_TYPE = 1 << 9


def class_attribute(cls: type, name: str, after: type | None = None) -> Any:
    """What the class or a base defines, with no descriptor called; `unbound` if none does. `after` is for `super`."""
    bases = cls.__mro__[cls.__mro__.index(after) + 1 :] if after in cls.__mro__ and after else cls.__mro__
    return next((vars(base)[name] for base in bases if name in vars(base)), UNBOUND)


def is_named_tuple(cls: type) -> bool:
    return cls.__bases__ == (tuple,) and hasattr(cls, "_fields") and hasattr(cls, "_field_defaults")


def is_plain_class(cls: type) -> bool:
    """Whether an instance is no more than the attributes in its `__dict__`."""
    bases = [base for base in cls.__mro__[:-1] if base.__module__ not in ("abc", "typing")]
    return (
        type(cls) in (type, abc.ABCMeta)
        and bool(bases)
        and all(base.__flags__ & HEAP_TYPE and not vars(base).get("__slots__") for base in bases)
        and not any(hook in vars(base) for base in bases for hook in HOOKS)
        and all(map(is_users_class, bases))
        and cls.__dictoffset__ != 0
    )


def is_users_class(cls: type) -> bool:
    return not (_file_of(cls).startswith(INSTALLED) or cls.__module__ in sys.builtin_module_names)


def _file_of(cls: type) -> str:
    """A notebook's classes have none, whatever program started its kernel."""
    return "" if cls.__module__ == "__main__" else getattr(sys.modules.get(cls.__module__), "__file__", None) or ""
