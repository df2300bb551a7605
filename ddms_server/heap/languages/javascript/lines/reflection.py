"""Whether a program could notice a watch, which gives a holder getters that no loop lists.

Only reflection shows such a getter, or fixes it in place. Which objects a call is given cannot be
read from the code, so any script that has one counts.
"""

import re

from ddms_server.heap.languages.javascript import origins
from ddms_server.heap.languages.javascript.source_maps.objects import MappedObjects
from ddms_server.heap.objects.origins import Origin

_WATCHED_NAME = "set|add|delete|clear|push|pop|(un)?shift|splice|(add|remove)EventListener|_repeat"
_REFLECTION = re.compile(
    rf"""
    \b (getOwnPropertyNames | getOwnPropertyDescriptors | showHidden) \b
    | (?<= \. ) ownKeys \b | \b ownKeys \b (?! \( )  # Babel has a helper of that name
    | (?<! if\ \(Object\. ) \b (freeze | seal | preventExtensions) \b
        (?! \( \s* [{{\[] | \(this\) )  # a literal is no holder yet; for `this`, see below
    | \b (hasOwn | hasOwnProperty | getOwnPropertyDescriptor) \b
        (?= [^;\n]{{,80}} ["'`] ({_WATCHED_NAME}) ["'`] )
    | \b eval (?= \( )
    | %o \b  # the format that shows hidden properties
    | \b inspect (?= \( [^;\n]{{,80}} , \s* true \b )  # and the argument that does
    """,
    re.VERBOSE,
)
# Babel's code for `{...a, b}`, which does this only to the part that was written out, `{b}`.
_SPREAD_HELPER = re.compile(
    r"getOwnPropertyDescriptors[\s?){]+"
    r"Object\.defineProperties\(\w+, ?Object\.getOwnPropertyDescriptors\(\w+\)\)"
)
# `this` is a collection only in a class that extends one.
_FIXES_ITSELF = re.compile(r"\b(freeze|seal|preventExtensions)(?=\(this\))")
_COLLECTION_CLASS = re.compile(r"\bextends\s+\w*(Map|Set|Array|EventTarget)\b")


def why_noticeable(objects: MappedObjects) -> str:
    """Return why the program could notice getters on a holder, or "" if none of its scripts can."""
    latest = {name: script_id for script_id, name in sorted(objects.scripts.names.items())}
    for name, script_id in latest.items():
        if origins.of_script(name) == Origin.PLATFORM:
            continue
        if (text := objects.sources.likely_text_of(script_id)) is None:
            return f"the code of {name} cannot be read"
        if word := reflection_in(text):
            return f"{name} uses `{word}`"
    return ""


def reflection_in(text: str) -> str | None:
    """Return the first word in a script by which it could notice the getters, if it has any."""
    found = _REFLECTION.search(_SPREAD_HELPER.sub("", text))
    if not found and _COLLECTION_CLASS.search(text):
        found = _FIXES_ITSELF.search(text)
    return found[0] if found else None
