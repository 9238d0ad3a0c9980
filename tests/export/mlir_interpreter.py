"""Runs the text of a composite-level module on NumPy, since no tool of LLVM's knows what its ops mean."""

import builtins
import inspect
import math
import operator
import re
import struct
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import scipy.special

DEFAULT = object()
PACKAGES = {"np": np, "scipy": scipy, "math": math, "operator": operator, "builtins": builtins}
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
OPS = {
    **dict.fromkeys(("nb.cast", "nb.to_tensor", "shape.size_to_index", "arith.index_cast"), lambda x: x),
    **{f"arith.{name}{kind}": getattr(operator, name) for name in ("add", "sub", "mul", "neg") for kind in "if"},
    **{
        "arith.divf": operator.truediv,
        "arith.floordivsi": operator.floordiv,
        "arith.ceildivsi": lambda a, b: -(-a // b),
    },
    **{"arith.minsi": min, "arith.maxsi": max, "arith.andi": operator.and_, "arith.xori": operator.xor},
    **{"arith.sitofp": float, "arith.uitofp": float, "arith.extui": int, "arith.select": lambda c, a, b: a if c else b},
    **{"shape.rank": len, "shape.num_elements": math.prod, "shape.get_extent": lambda s, k: dict(enumerate(s))[k]},
    **{"nb.shape_of": np.shape, "nb.dtype_of": lambda x: x.dtype, "nb.truth": bool, "nb.is_none": lambda x: x is None},
    **{"nb.build_list": lambda *items: list(items), "nb.build_tuple": lambda *items: items},
    **{"nb.append": list.append, "nb.extend": list.extend, "nb.default": lambda: DEFAULT, "ub.poison": lambda: None},
    **{"nb.length": lambda x: len(list(x)), "nb.get_element": lambda x, k: list(x)[k]},
}


def _named(path):
    first, *rest = path.replace("numpy.", "np.").removesuffix(".with_options").split(".")
    return reduce(getattr, rest, PACKAGES[first])


def _attribute(text):
    """The Python value of an attribute that the export writes."""
    if found := re.fullmatch(r"dense<(.*)> : tensor<(?:\d+x)*(u?)([if])(\d+)>", text):
        return np.array(
            _attribute(found[1]), f"{found[2] or found[3]}{int(found[4]) // 8}" if found[4] != "1" else bool
        )[()]
    text = re.sub(r"0x(\w{16}) : f64", lambda m: f"float('{struct.unpack('>d', bytes.fromhex(m[1]))[0]}')", text)
    text = re.sub(r" : [if]64", "", text)
    text = re.sub(r'\{(dtype|python) = "([\w.]+)"\}', r'named("\1", "\2")', text)
    text = re.sub(r"\{list = (\[.*?\])\}", r"list(\1)", text)
    text = text.replace("[]", "()").replace("[", "(").replace("]", ",)")

    def named(kind, name):
        return getattr(np, name) if kind == "dtype" else ... if name == "Ellipsis" else _named(name)

    return eval(text, {"unit": None, "true": True, "false": False, "named": named})


@dataclass
class Op:
    text: str
    regions: list = field(default_factory=list)


def _parse(module):
    stack = [[]]
    for line in module.splitlines():
        text = re.sub(r" loc\(#\w+\)$", "", line.strip())
        if text.startswith("}"):
            stack.pop()
        elif text and not text.startswith(("//", "#")):
            stack[-1].append(Op(text))
        if text.endswith("{"):
            stack[-1][-1].regions.append([])
            stack.append(stack[-1][-1].regions[-1])
    return {re.search(r"@([\w.]+)", op.text)[1]: op for op in stack[0][0].regions[0]}


class Module:
    def __init__(self, text):
        self.functions = _parse(text)

    def __call__(self, name, *arguments, **named):
        """Call a function as Python would call its composite."""
        names = re.findall(r'nb\.name = "([^"]+)"', self.functions[name].text)
        results = self.call(name, [*arguments, *(named.get(key, DEFAULT) for key in names[len(arguments) :])])
        return results[0] if len(results) == 1 else tuple(results)

    def call(self, name, operands):
        function = self.functions[name]
        header, _, results = function.text.partition(" -> (")
        slots = re.findall(r'\{nb\.name = "([^"]+)"(?:, nb\.default = (.*?))?\}(?=, [%!if]|\)$)', header)
        if function.regions:
            operands = [
                _attribute(default) if x is DEFAULT else x for x, (_, default) in zip(operands, slots, strict=True)
            ]
            return self.run(function.regions[0], dict(zip(re.findall(r"%\w+", header), operands)))
        positional, named, has_gap = [], {}, False
        for (key, _), x in zip(slots, operands, strict=True):
            if x is DEFAULT:
                has_gap = True
            elif key.startswith("*"):
                named.update(x) if key.startswith("**") else positional.extend(x)
                has_gap = True
            elif has_gap or not _is_positional(name, key):
                named[key] = x
            else:
                positional.append(x)
        if name.startswith("np.ndarray."):  # a tensor may be one of NumPy's scalars, which have the same methods
            result = getattr(positional[0], name.rpartition(".")[2])(*positional[1:], **named)
        else:
            result = _named(name)(*positional, **named)
        if isinstance(result, zip | enumerate | reversed):
            result = list(result)
        return list(result) if "," in results.partition(")")[0] else [result]

    def run(self, block, values):
        """The operands of the block's last op."""
        for op in block:
            names, text = re.fullmatch(r"(?:(%\w+(?:, %\w+)*) = )?(.*)", op.text).groups()
            kind = re.match(r'"?([\w.^]+)', text)[1]
            if op.regions:
                results = getattr(self, kind.replace(".", "_"))(text, op.regions, values)
            else:
                operands = [values[name] for name in re.findall(r"%\w+", re.sub(r'"[^"]*"', "", text))]
                results = self.simple(kind, text, operands)
            values.update(zip(re.findall(r"%\w+", names or ""), results))
        return results

    def simple(self, kind, text, operands):
        match kind:
            case "scf.yield" | "scf.condition" | "func.return" | "^iteration":
                return operands
            case "func.call":
                return self.call(re.search(r"@([\w.]+)", text)[1], operands)
            case "arith.constant":
                return [_attribute(text.partition(" ")[2])]
            case "nb.constant":
                return [_attribute(re.search(r"\{value = (.*)\} : \(\)", text)[1])]
            case "arith.cmpi" | "arith.cmpf":
                return [getattr(operator, re.search(f"({'|'.join(COMPARISONS)}),", text)[1])(*operands)]
            case "cf.assert":
                assert operands[0], text
                return []
        return [OPS[kind](*operands)]

    def scf_if(self, text, regions, values):
        return self.run(regions[0 if values[re.search(r"%\w+", text)[0]] else 1], values)

    def scf_for(self, text, regions, values):
        counter, start, stop, step, *pairs = re.findall(r"%\w+", text)
        carried = [values[name] for name in pairs[1::2]]
        for count in range(values[start], values[stop], values[step]):
            carried = self.run(regions[0], values | {counter: count} | dict(zip(pairs[::2], carried)))
        return carried

    def scf_while(self, text, regions, values):
        pairs, params = re.findall(r"%\w+", text), re.findall(r"%\w+", regions[1][0].text)
        carried = [values[name] for name in pairs[1::2]]
        while True:
            goes_on, *carried = self.run(regions[0], values | dict(zip(pairs[::2], carried)))
            if not goes_on:
                return carried
            carried = self.run(regions[1], values | dict(zip(params, carried)))


def _is_positional(name, key):
    try:
        parameter = inspect.signature(_named(name)).parameters.get(key)
    except ValueError:
        return True
    return parameter is None or parameter.kind is not parameter.KEYWORD_ONLY
