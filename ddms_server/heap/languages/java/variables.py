"""A field as the variable that its source has, in Java, Scala, Kotlin or Clojure."""

import re

from ddms_server.heap.languages.java import clojure
from ddms_server.heap.languages.java.class_names import simple_name
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.model.holder_names import Term

# The fields of boxes, which only carry the value of the variable that has the box.
_BOXES = re.compile(
    r"clojure\.lang\.(Var#root|Atom#state|Agent#state|Ref#tvals|Ref\$TVal#val|Volatile#val"
    r"|Delay#val|Var\$TBox#val)"
    r"|kotlin\.\w*LazyImpl#_value"
    r"|kotlin\.jvm\.internal\.Ref\$ObjectRef#element"
    r"|kotlin\.properties\.NotNullVar#value"
    r"|.*\$\$inlined\$(observable|vetoable)\$\d+#value"
    r"|scala\.runtime\.(Volatile)?ObjectRef#elem"
    r"|scala\.runtime\.LazyRef#_value"
    r"|.*\$#MODULE\$"  # the one instance of a Scala object
)
# What compilers put round a name: Scala before a private one, and after a lazy one; Kotlin before
# one that a lambda has captured, and after a delegated one.
_ADDITIONS = re.compile(r"^\w+(\$\w+)*\$\$(?=\w)|\$lzy\d+$|^\$(?=[a-z]\w*$)|\$delegate$")


def is_box(class_name: str, field: str) -> bool:
    """Return whether the field only carries the value of the variable before it on a path."""
    return bool(_BOXES.fullmatch(f"{class_name}#{field}"))


def field_as_written(field: str) -> str:
    """Return `seen` for `shop$Dedup$$seen`, `seen$lzy1` or `seen$delegate`."""
    return _ADDITIONS.sub("", field)


def variable(objects: JavaObjects, class_name: str, field: str) -> Term:
    """Return the name of a class's field: `Dedup.seen`, or `seen in Main.kt` at a file's top."""
    if function := clojure.name_of_function(objects, class_name):
        return Term(clojure.as_written(field), "enclosed", of=Term(function.removesuffix("/fn")))
    owner, name = simple_name(class_name), field_as_written(field)
    if owner.endswith("Kt") and _has_kotlin(objects):
        return Term(name, "enclosed", of=Term(f"{owner.removesuffix('Kt')}.kt"))
    return Term(f"{owner}.{name}")


def _has_kotlin(objects: JavaObjects) -> bool:
    return any(map(objects.classes.named, ("kotlin.jvm.internal.Intrinsics", "kotlin.Lazy")))
