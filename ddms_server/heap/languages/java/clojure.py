"""Clojure's vars, and the names of its functions."""

import re

from ddms_server.heap.holders.planner import Planner
from ddms_server.heap.index.routes import Tier, name_hash
from ddms_server.heap.languages.java import origins
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.objects.interface import Ref, Value
from ddms_server.heap.objects.origins import Origin

VAR = "var"  # the kind of root
LONGEST_NAME = 200  # characters; no symbol that a person wrote is longer

_FUNCTION = "clojure.lang.AFunction"
# How the compiler spells the signs that a JVM's names cannot have.
_SIGNS = {
    "_QMARK_": "?",
    "_BANG_": "!",
    "_STAR_": "*",
    "_PLUS_": "+",
    "_GT_": ">",
    "_LT_": "<",
    "_EQ_": "=",
    "_SLASH_": "/",
    "_COLON_": ":",
    "_SINGLEQUOTE_": "'",
    "_AMPERSAND_": "&",
    "_PERCENT_": "%",
    "_": "-",
    "$": "/",
}
_SPELT = re.compile("|".join(map(re.escape, _SIGNS)))
_SERIALS = re.compile(r"__\d+(__auto__)?|(?<=\$eval)\d+")


def start_at_vars(planner: Planner, objects: JavaObjects) -> None:
    """Let paths begin at each var of a namespace, the program's own first."""
    held = [var for var in objects.instances_of("clojure.lang.Var") if planner.is_reachable[var]]
    names = {var: name for var in held if (name := name_of_var(objects, var))}
    planner.identities[list(names)] = [name_hash(name) for name in names.values()]
    in_order = sorted(names, key=lambda var: (-origin_of_var(names[var]), names[var]))
    planner.start_at(in_order, Tier.STATIC, VAR, only=True)


def name_of_var(objects: JavaObjects, var: Ref) -> str | None:
    """Return a name such as `shop.core/orders`; None for a local var, or in a redacted dump."""
    namespace = _text(objects, objects.field(var, "ns", "name", "name"))
    symbol = _text(objects, objects.field(var, "sym", "name"))
    return f"{namespace}/{symbol}" if namespace and symbol else None


def origin_of_var(name: str) -> Origin:
    namespace = name.partition("/")[0]
    return origins.of_java_class(f"{namespace.replace('-', '_')}.")


def name_of_function(objects: JavaObjects, class_name: str) -> str | None:
    """Return `shop.core/valid?` for `shop.core$valid_QMARK_`; None for another kind of class."""
    classes = objects.classes
    if class_name.startswith("clojure.lang.") or not classes.named(_FUNCTION):
        return None
    ancestors = (level for kind in classes.named(class_name)[:1] for level in classes.lineage(kind))
    is_function = any(classes.names[level] == _FUNCTION for level in ancestors)
    return as_written(class_name) if is_function else None


def as_written(name: str) -> str:
    """Return a name as the source has it, without the compiler's numbers."""
    return _SPELT.sub(lambda found: _SIGNS[found[0]], _SERIALS.sub("", name))


def _text(objects: JavaObjects, value: Value) -> str | None:
    return objects.text(value, LONGEST_NAME) if type(value) is Ref else None
