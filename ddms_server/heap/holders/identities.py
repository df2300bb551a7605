"""The hashes by which a holder or a leak is known in other dumps.

Users keep them in baselines, and reports keep them for trends. So each must stay what it is from
release to release, and none is made from the words that are shown.
"""

import json

from xxhash import xxh3_64

from ddms_server.heap.holders.thread_names import THREAD_KINDS, pattern_of
from ddms_server.model.holder_names import HolderName, SourcePlace, Term

# How a signature spells a step. It looks like the wording, but must not follow a change in that.
_SIGNED_FORMS = {
    "name": "{name}",
    "code": "{name} {place}",
    "enclosed": "{name} in {of}",
    "nameless local": "a local of {place}",
    "nameless": "a {name}",
    "thread": 'thread "{name}"',
    "threads": 'thread "{name}"',
    "unlike threads": 'thread "{name}" and others',
    "runtime": "the {name}",
    "callbacks": "{name} of {of}",
}


def identity_of(holder: HolderName) -> str:
    """Return a hash of the variable and its container. The rest of a name varies with sizes."""
    return _hash(json.dumps([_lasting_facts(holder.variable), _lasting_facts(holder.container)]))


def identity_of_stack(functions: list[str]) -> str:
    """Return a hash of a profile's stack, given as its functions from the blamed one outwards."""
    return _hash(json.dumps(functions))


def signature_of(class_name: str, steps: list[Term]) -> str:
    """Return a hash of a leak's class and short path, without lines and the numbers of threads."""
    path = " -> ".join(map(_signed, steps))
    # Signatures have always spelt a field such as `Pool.threads` in the singular.
    return _hash(f"{class_name} {path.replace('threads ', 'thread ')}")


def _lasting_facts(term: Term | None) -> list[object] | None:
    """Return what a term says, but for its line, a thread's numbers and a bundle's hash."""
    if not term:
        return None
    if term.kind in THREAD_KINDS:
        return ["thread", pattern_of(term.name)]
    place = term.place or SourcePlace()
    file = pattern_of(place.script or place.file)
    return [term.kind, term.name, place.function, file, _lasting_facts(term.of)]


def _signed(step: Term) -> str:
    name, place = step.name, step.place or SourcePlace()
    if step.kind in THREAD_KINDS:  # whose numbers have always counted after a quote
        start, quote, rest = name.partition('"')
        name = pattern_of(start) + quote + rest
    file, line = place.script or place.file, ":*" if place.line else ""
    name = file if name == place.file else name  # a step that is the file itself
    where = f"{place.function} ({file}{line})" if file else place.function
    form = _SIGNED_FORMS.get(step.kind, "{kind} {name}")
    return form.format(kind=step.kind, name=name, place=where, of=step.of and _signed(step.of))


def _hash(text: str) -> str:
    return xxh3_64(text.encode(errors="replace")).hexdigest()[:12]
