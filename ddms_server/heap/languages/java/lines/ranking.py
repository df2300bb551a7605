"""All the uses of a finding's holder, weighed by what the heap shows."""

from collections.abc import Iterator
from dataclasses import replace

from ddms_server.heap.languages.java.lines.climbing import Ascent, ascents
from ddms_server.heap.languages.java.lines.code.program import (
    CONSTRUCTOR,
    FieldName,
    Program,
    Site,
    vendor_of,
)
from ddms_server.heap.languages.java.lines.known_calls import Calls
from ddms_server.heap.languages.java.lines.piles import SAME_TEXT, Pile, likeness, weight_of
from ddms_server.heap.languages.java.lines.targets import Target, Way
from ddms_server.heap.languages.java.lines.tracing import traced_uses
from ddms_server.heap.languages.java.lines.uses import WEIGHTS, Use

MOST_CLIMBED_FROM = 8  # of the steps that add; the heaviest are enough
# If a call of the program's fits the pile so well, the libraries are not searched for others.
# That takes a second for 12,000 classes.
TELLING = SAME_TEXT

# What is taken from a use's weight.
LESSER_TARGET = 2.5  # it adds to a collection above or below the one that is blamed
IN_LIBRARY = 1.5  # and no call of the program's is known to lead there
FOR_EACH_DOUBT = 0.4  # of the calls between the program and a library's line
AS_CALLER = 1.0  # it only calls the program's own line, which comes first
UNSURE = 1.0
# What is added.
GOVERNING = 5.0  # a setting that decides whether the holder lets go
HINTED = 2.0  # it may add, but that is not known
PINS_KEY = 2.5  # it makes a weak map's value refer to its key, which is the fault
JUST_ABOVE = 0.01


def weighed_uses(program: Program, way: Way) -> list[Use]:
    """Return the steps that bear on a finding, the likeliest to need a change first."""
    main, *lesser = way.targets()
    found = _with_callers(program, _uses_of(program, main), main.pile, way)
    if not any(program.is_own(use.site.class_name) for use in found):
        lesser += filter(None, [way.from_owner(main)])
    for target in lesser:
        own = (use for use in _uses_of(program, target) if program.is_own(use.site.class_name))
        found += [replace(use, weight=use.weight - LESSER_TARGET) for use in own]
    for put in _puts(program, way.fields_from_value_to_key(main)):
        found.append(Use(put, "uses", weight=WEIGHTS["adds"] + PINS_KEY))
    makers = _makers(program, main.pile)
    if len(makers) == 1:
        found.append(Use(makers[0], "allocates", weight=WEIGHTS["allocates"]))
    return sorted(found, key=lambda use: -use.weight)


def _uses_of(program: Program, target: Target) -> list[Use]:
    is_global = target.known and target.known.is_global
    traced = [] if is_global else traced_uses(program, target)
    uses = traced + _listed(program, target, traced)
    return [_weighed(program, use, target.pile) for use in uses]


def _listed(program: Program, target: Target, traced: list[Use]) -> list[Use]:
    """Return the calls that `known_calls` lists for the target, anywhere in the code.

    They are needed for what following its variables has not found.
    """
    if not (holder := target.known):
        return []
    found = []
    for kind, listed in holder.by_kind():
        if kind == "uses" or not any(use.kind == kind for use in traced):
            sites = _calls(program, listed, only_own=True)
            is_explained = any(weight_of(program, each, target.pile) >= TELLING for each in sites)
            if kind == "adds" and holder.is_global and not is_explained:
                sites = _calls(program, listed, only_own=False)
            weight = GOVERNING if kind == "uses" else 0
            found += [
                Use(site, kind, is_sure=holder.is_global, weight=weight, through=site.callee)
                for site in sites
            ]
    return found


def _calls(program: Program, listed: list[Calls], *, only_own: bool) -> list[Site]:
    """Return the sites of the listed calls, except those that a library makes to itself."""
    return [
        site
        for calls in listed
        for name in sorted(calls.names)
        for site in program.calls(sorted(calls.classes), name, only_own=only_own)
        if program.is_own(site.class_name)
        or vendor_of(site.class_name) != vendor_of(site.step.member.owner)
    ]


def _weighed(program: Program, use: Use, pile: Pile) -> Use:
    """Return a use with its weight. It is said to add only if the code or the pile shows that."""
    weight = use.weight + (weight_of(program, use.site, pile) if use.kind == "adds" else 0)
    if not use.is_sure:
        is_borne_out = use.kind == "adds" and likeness(program, use.site, pile) > 0
        hint = HINTED if use.kind != "uses" else 0
        weight += -UNSURE if is_borne_out else hint
        use = replace(use, kind="adds" if is_borne_out else "uses")
    if not program.is_own(use.site.class_name):
        weight -= IN_LIBRARY
    return replace(use, weight=WEIGHTS[use.kind] + weight)


def _with_callers(program: Program, uses: list[Use], pile: Pile, way: Way) -> list[Use]:
    """Return these uses, and the program's own calls that lead to those that add."""
    adding = sorted((use for use in uses if use.kind == "adds"), key=lambda use: -use.weight)
    in_library = [use for use in adding if not program.is_own(use.site.class_name)]
    relaying = [use for use in adding if use not in in_library and _relays(program, use.site)]
    found = list(uses)
    for starts in (in_library, relaying):
        for ascent in ascents(program, starts[:MOST_CLIMBED_FROM], way.fields):
            found += _ends_of(program, ascent, pile)
    return found


def _ends_of(program: Program, ascent: Ascent, pile: Pile) -> Iterator[Use]:
    """Yield the program's call, and then the step that it leads to, weighed a little higher."""
    use, call = ascent.use, ascent.calls[-1]
    weight = use.weight + weight_of(program, call, pile) - FOR_EACH_DOUBT * ascent.doubt
    is_own = program.is_own(use.site.class_name)
    weight += -AS_CALLER if is_own else IN_LIBRARY
    yield Use(call, "adds", weight=weight, through=call.callee)
    callers = use.callers if is_own else ascent.calls
    yield replace(use, weight=max(weight, use.weight) + JUST_ABOVE, callers=callers)


def _relays(program: Program, site: Site) -> bool:
    """Return whether a step adds what its method is given, so that the caller may be to blame."""
    first = 0 if site.method.is_static else 1
    return any(~source >= first for value in site.step.arguments for source in value)


def _makers(program: Program, pile: Pile) -> list[Site]:
    """Return where the outermost of the program's own objects in the pile are made."""
    name = next(filter(program.is_own, pile.classes), None)
    calls = program.calls([name], CONSTRUCTOR, only_own=True) if name else []
    return [call for call in calls if call.step.member.owner == name and not call.is_on_this]


def _puts(program: Program, fields: list[FieldName]) -> list[Site]:
    return [site for name in fields for site in program.accesses(name) if site.step.action == "put"]
