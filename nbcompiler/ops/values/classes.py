"""Which of the user's classes the compiler can see through, and how Python finds their attributes."""

from __future__ import annotations

import abc
import dataclasses
import os
import site
import sys
import sysconfig
from functools import lru_cache
from types import MemberDescriptorType
from typing import Any

from nbcompiler.ir.literals import UNBOUND

PACKAGE = __file__.removesuffix(os.path.join("ops", "values", "classes.py"))

# On Windows `site` also names the environment's root.
_FOLDERS = {sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()} - {sys.prefix}
_FOLDERS |= {folder for folder in sys.path if str(folder).endswith(("site-packages", "dist-packages"))}
INSTALLED = (*(os.path.join(os.path.abspath(folder), "") for folder in _FOLDERS), "<frozen", PACKAGE)
"""Code that lies here is a library's, and is called as it is. That includes our own, also when it runs from a clone."""

HOOKS = ("__getattr__", "__getattribute__", "__new__", "__del__")
HEAP_TYPE = 1 << 9


def class_attribute(cls: type, name: str, after: type | None = None) -> Any:
    """What the class or a base defines, with no descriptor called; `unbound` if none does. `after` is for `super`.

    A slot is the instance's attribute, not the class's, so it counts as `unbound` too.
    """
    bases = cls.__mro__[cls.__mro__.index(after) + 1 :] if after in cls.__mro__ and after else cls.__mro__
    found = _first(bases, name)
    return UNBOUND if type(found) is MemberDescriptorType and _declared_slots(cls).get(name) is found else found


def _first(bases: tuple[type, ...], name: str) -> Any:
    for base in bases:
        if name in vars(base):
            return vars(base)[name]
    return UNBOUND


@lru_cache(maxsize=256)
def _declared_slots(cls: type) -> dict[str, Any]:
    return {
        name: found
        for base in reversed(cls.__mro__)
        if "__slots__" in vars(base)
        for name, found in vars(base).items()
        if type(found) is MemberDescriptorType and found.__objclass__ is base and found.__name__ == name
    }


def slots_of(cls: type) -> dict[str, Any]:
    """The descriptor of each slot that nothing in a subclass hides."""
    return {name: slot for name, slot in _declared_slots(cls).items() if _first(cls.__mro__, name) is slot}


def has_room_for(cls: type, name: str) -> bool:
    return cls.__dictoffset__ != 0 or name in slots_of(cls)


def own_attributes(instance: Any) -> dict[str, Any]:
    """What an instance of a plain class holds. None of the class's code is run."""
    cls = type(instance)
    if not hasattr(cls, "__slots__"):
        attributes: dict[str, Any] = vars(instance)
        return attributes
    attributes = dict(vars(instance)) if cls.__dictoffset__ else {}
    for name, slot in slots_of(cls).items():
        try:
            attributes[name] = slot.__get__(instance)
        except AttributeError:
            attributes.pop(name, None)
    return attributes


def set_own_attribute(instance: Any, name: str, value: Any) -> None:
    if hasattr(type(instance), "__slots__") and (slot := slots_of(type(instance)).get(name)):
        slot.__set__(instance, value)
    else:
        vars(instance)[name] = value


def is_named_tuple(cls: type) -> bool:
    return cls.__bases__ == (tuple,) and hasattr(cls, "_fields") and hasattr(cls, "_field_defaults")


def key_fields(cls: type) -> list[str]:
    """For a frozen dataclass that compares and hashes as the tuple of its fields, their names. For any other, none."""
    if not (dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen):  # type: ignore[attr-defined]
        return []
    names = [field.name for field in dataclasses.fields(cls)]
    for method, others in (("__eq__", {"__class__", "NotImplemented"}), ("__hash__", {"hash"})):
        code = getattr(class_attribute(cls, method), "__code__", None)
        if not code or code.co_filename != "<string>" or set(code.co_names) != {*names, *others}:
            return []
    return [] if any(hasattr(class_attribute(cls, name), "__get__") for name in names) else names


def is_plain_class(cls: type) -> bool:
    """Whether an instance is no more than the attributes in its `__dict__` and its slots."""
    bases = [base for base in cls.__mro__[:-1] if base.__module__ not in ("abc", "typing")]
    return (
        type(cls) in (type, abc.ABCMeta)
        and bool(bases)
        and all(base.__flags__ & HEAP_TYPE for base in bases)
        and not any(hook in vars(base) for base in bases for hook in HOOKS)
        and all(map(is_users_class, bases))
        and (cls.__dictoffset__ != 0 or all("__slots__" in vars(base) for base in bases))
    )


def is_users_class(cls: type) -> bool:
    return not (_file_of(cls).startswith(INSTALLED) or cls.__module__ in sys.builtin_module_names)


def _file_of(cls: type) -> str:
    """A notebook's classes have none, whatever program started its kernel."""
    return "" if cls.__module__ == "__main__" else getattr(sys.modules.get(cls.__module__), "__file__", None) or ""
