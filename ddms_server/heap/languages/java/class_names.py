"""Java's class names as a programmer writes them."""

import re

_LAMBDA = re.compile(r"\$\$(Lambda|ExternalSyntheticLambda)[^\[]*")
_ADDRESS = re.compile(r"/(0x)?[0-9a-f]+|(?<=\$Proxy)\d+")
# What generators put in a name, before the part that differs for each class that they make.
_GENERATORS = (
    r"\$Proxy(?=\d)",
    r"\$\$\w*(CGLIB|Guice)\$\$",
    r"\$(ByteBuddy|MockitoMock|HibernateProxy)\$",
    r"_\$\$_(jvst|javassist_)",
)
_GENERATED = re.compile(rf"({'|'.join(_GENERATORS)})[^\[]*")
_SERIAL = re.compile(r"(?<![$\d])([0-9a-f]{8,}|\d+)")  # but not that of a nameless class
_OUTER_CLASSES = re.compile(r".*\w\$(?!Companion)(?=[A-Z]\w)")


def without_address(name: str) -> str:
    """Return a class's name without the numbers that a generated one has only in one run."""
    if "$" not in name and "/" not in name:  # as most are, and this is ten times as quick
        return name
    return _ADDRESS.sub("", _LAMBDA.sub("$$Lambda", name))


def is_generated(name: str) -> bool:
    """Return whether it is the name of a proxy, or of a class that a known library has made."""
    return "$" in name and bool(_GENERATED.search(name))


def generated_ending(name: str) -> str:
    """Return what was added to a class's name to name its lambda or its proxy, or else ""."""
    found = _LAMBDA.search(name) or _GENERATED.search(name)
    return name[found.start() :] if found else ""


def without_serials(name: str) -> str:
    """Return the name that classes share if one piece of code made them, such as `Script*`."""
    name = without_address(name)
    return _SERIAL.sub("*", _GENERATED.sub(r"\1", name) if "$" in name else name)


def simple_name(name: str) -> str:
    """Return `Order` for `com.example.Shop$Order`, or for Scala's object `Order$`.

    A nameless class keeps its outer's name, and a generated one loses its random ending.
    """
    in_package = without_address(name).rpartition(".")[2]
    if is_generated(in_package):
        return _GENERATED.sub(r"\1", in_package).rstrip("$_")
    return _OUTER_CLASSES.sub("", in_package.removesuffix("$") or in_package)


def simple_member(name: str) -> str:
    """Return `Shop.load` for `com.example.Shop.load`."""
    owner, _, member = name.rpartition(".")
    return f"{simple_name(owner)}.{member}" if owner else member
