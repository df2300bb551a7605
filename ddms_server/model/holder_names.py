"""A holder's name as a value, and the one place where it becomes words.

Nothing reads the words back, so they may change freely. What must last is made from the facts, in
`heap/holders/identities.py`.
"""

from dataclasses import dataclass, field, replace
from itertools import accumulate, combinations

# Each kind of term, and its words.
_FORMS = {
    "name": "{name}{keys}",  # of a variable, a field or an object's class
    "static": "static {name}",
    "class": "class {name}",
    "module": "module {name}",
    "code": "{name} {place}",  # a function, or a call such as a frame or a coroutine
    "attribute": "{of}.{name}",
    "enclosed": "{name} in {of}",  # a variable of a function or a script
    "local": "local {name}{keys} of {place}",
    "nameless local": "a local of {place}",
    "nameless": "a {name}{keys}",
    "context variable": "ContextVar {name}",
    "thread": 'thread "{name}"',
    "threads": 'threads "{name}"',
    "unlike threads": 'threads "{name}" and others',
    "runtime": "the {name}{keys}",  # a part of it, such as the event loop
    "callbacks": "{name} of {of}",
    "listeners": "the listeners of {of}{keys}",
    "reactions": "the Promise reactions of {of}",
    "root": "{of} ({name})",
    "foreign root": "{of} held by {name}",
}


@dataclass(frozen=True)
class SourcePlace:
    """Where something is in the source, as far as that is known. `file` has no folder.

    A long line has a `column`. If a source map has changed only the file, `script` is the one that
    ran, by which a holder is known with the map or without it.
    """

    function: str = ""
    file: str = ""
    line: int | None = None
    column: int | None = field(default=None, kw_only=True, metadata={"rare": True})
    script: str | None = field(default=None, kw_only=True, metadata={"rare": True})

    def __str__(self) -> str:
        where = f"{self.file}:{self.line}" if self.file and self.line else self.file
        where += f":{self.column}" if self.file and self.column else ""
        return f"{self.function} ({where})" if self.function and where else self.function or where


@dataclass(frozen=True)
class Term:
    """One thing in a name or a path, such as a variable or a thread. It may be `of` another.

    A library's variable has its `package`, where the name is to tell that.
    """

    name: str
    kind: str = "name"
    place: SourcePlace | None = None
    of: "Term | None" = None
    package: str | None = None

    def words(self, keys: str = "") -> str:
        """Return what a reader is shown. `keys` go after the variable that they lead into."""
        said = _FORMS[self.kind].format(name=self.name, keys=keys, place=self.place, of=self.of)
        if self.of and self.kind in ("threads", "unlike threads"):
            said += f" that run {self.of}"
        return f"{said} ({self.package})" if self.package else said

    __str__ = words


@dataclass(frozen=True)
class HolderName:
    """What to call a holder: `Cart in Store.carts["acme"] in App.store and App.recent`.

    There `Store.carts` is the `variable`, and `["acme"]` one of the `keys` that lead to most of it.
    `Cart` is `inside` it, and `App.store` its `container`. `App.recent` is one of the `co_holders`,
    which hold the same objects. What is `inside` begins with the innermost, and has `beside` it the
    variable's other fields that grow or hold the same. It is reached `through` a variable that is
    no part of its identity, such as the field that has the queue of which it is the list.
    """

    variable: Term
    container: Term | None = None
    keys: list[str] = field(default_factory=list)
    inside: list[Term] = field(default_factory=list)
    co_holders: list[Term] = field(default_factory=list)
    beside: list[Term] = field(default_factory=list)
    through: Term | None = None

    def levels(self) -> list[str]:
        """Return the words for each level of nesting, innermost first. Co-holders end the last."""
        inner = _ending_with(self.beside, list(map(str, self.inside)))
        outer = [str(each) for each in (self.through, self.container) if each]
        levels = [*inner, self.variable.words("".join(self.keys)), *outer]
        return _ending_with(self.co_holders, levels)

    def parts(self) -> list[str]:
        """Return each level, with and without its package, and each of the shorter forms."""
        forms = self.shorter_forms()
        return [*self.levels(), *forms[-1].levels(), *map(str, forms)]

    def shorter_forms(self) -> list["HolderName"]:
        """Return the variable and its container with each choice of what is inside, all at last.

        They have no packages, and nothing `beside` or `through`.
        """
        inside = [replace(each, package=None) for each in self.inside]
        variable = replace(self.variable, package=None)
        plain = replace(self, variable=variable, beside=[], through=None)
        choices = (each for count in range(len(inside) + 1) for each in combinations(inside, count))
        return [replace(plain, inside=list(chosen)) for chosen in choices]

    def beginnings(self) -> list[str]:
        """Return the names that it can be cut to: after a level, after a co-holder, or whole."""
        levels = replace(self, co_holders=[]).levels()
        endings = [f" in {level}" for level in levels[1:]]
        endings += [f" and {each}" for each in self.co_holders]
        return list(accumulate(endings, initial=levels[0]))

    def __str__(self) -> str:
        return " in ".join(self.levels())


def _ending_with(others: list[Term], levels: list[str]) -> list[str]:
    """Return the levels, with the other terms joined to the last."""
    return levels and [*levels[:-1], " and ".join([levels[-1], *map(str, others)])]


def path_words(steps: list[Term]) -> str:
    """Return a path in one line."""
    return " -> ".join(map(str, steps))
