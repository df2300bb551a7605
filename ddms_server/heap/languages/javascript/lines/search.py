"""Gathering all the evidence on one holder, and putting its sites in order."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ddms_server.heap.holders.leads import Lead
from ddms_server.heap.holders.shown_lines import with_own_line_early
from ddms_server.heap.languages.javascript.lines import habits, scopes, spots
from ddms_server.heap.languages.javascript.lines.callers import Callers
from ddms_server.heap.languages.javascript.lines.flows import CALL, USE, Flows
from ddms_server.heap.languages.javascript.lines.mentions import LIKELY, Mentions
from ddms_server.heap.languages.javascript.lines.piles import MATCHING, Pile
from ddms_server.heap.languages.javascript.lines.program import Program
from ddms_server.heap.languages.javascript.lines.spots import Site
from ddms_server.heap.languages.javascript.lines.trails import (
    Trail,
    chain_link_of,
    names_of,
    trail_of,
)
from ddms_server.heap.languages.javascript.objects import REGISTERS
from ddms_server.heap.objects.origins import Origin

MOST_SIDE_WAYS = 2  # beside the heaviest; the lines of more would not be shown
SIDE_WAY = 0.6  # times the weight of a site, if it is that of a lighter part of the holder
MOST_CLIMBS = 2  # sites whose callers are sought
MOST_NAMES = 6  # of one object, that are looked for in the code
MOST_HOME = 8  # objects to each side of the pile, whose scripts are searched first
# Times the weight of a site, by how often its function has run. A leak's line runs all the time.
BY_RUNS = {0: 0.4, 1: 0.75, None: 0.9, 2: 1.0}
ONCE = 0.4  # and if it is in a script's own code, which runs once
RUNNER_UP = 0.6  # and of each of the program's calls but the best, to leave room for other lines


def sites_of(lead: Lead, program: Program) -> list[Site]:
    """Return the sites that bear on a holder, the likeliest to need a change first."""
    trails = [trail_of(lead, lead.way, program.objects)]
    sites = _sites_on(trails[0], program)
    for way in lead.side_ways[:MOST_SIDE_WAYS]:
        trail = trail_of(lead, way, program.objects)
        if all(trail.stops[:1] != each.stops[:1] for each in trails):
            trails.append(trail)
            found = _sites_on(trail, program)
            telling = [each for each in found if each.kind != "uses"] if sites else found
            sites += _times(SIDE_WAY, telling)
    ranked = _in_order(sites)
    return with_own_line_early(ranked, own=_best_own(ranked, program))


def _sites_on(trail: Trail, program: Program) -> list[Site]:
    home = _home_of(trail, program)
    mentions, pile = Mentions(program, home), Pile(program, trail, home)
    flows = _flows_on(trail, program, mentions)
    sites = [*pile.sites()]
    for site in flows.sites:
        is_matching = site.kind == "adds" and pile.is_made_beside(site.spot)
        sites += _times(MATCHING if is_matching else 1, [site])
    if not any(each.kind == "adds" for each in sites):
        sites += [*pile.guesses(), *_additions_to_locals(trail, program)]
    sites = _in_order(_by_runs(each, program) for each in sites)
    callers = Callers(program, mentions, home=home, known_calls=[each.spot for each in flows.calls])
    sites = _with_callers(sites, callers, program)
    if not any(each.weight > CALL and program.is_own(each.spot) for each in sites):
        sites += (_by_runs(each, program) for each in flows.calls if program.is_own(each.spot))
    return sites


def _with_callers(sites: list[Site], callers: Callers, program: Program) -> list[Site]:
    """Return the sites, and the program's own calls that lead to the weightiest of them."""
    found = list(sites)
    climbed = [at for at, each in enumerate(sites) if each.kind != "removes" and each.weight > CALL]
    for at in climbed[:MOST_CLIMBS]:
        if calls := _in_order(_by_runs(each, program) for each in callers.of(sites[at])):
            if calls[0].kind == "adds" and not program.is_own(sites[at].spot):
                found[at] = replace(sites[at], callers=calls[0].callers)
            best, *others = (replace(each, callers=()) for each in calls)
            found += [best, *_times(RUNNER_UP, others)]
    return found


def _best_own(sites: list[Site], program: Program) -> Site | None:
    """Return the first of the program's own sites that may add to the holder."""
    telling = (each for each in sites if each.kind != "removes" and each.weight > USE)
    return next((each for each in telling if program.is_own(each.spot)), None)


def _flows_on(trail: Trail, program: Program, mentions: Mentions) -> Flows:
    """Return the flows from every name of every object on the way to a pile."""
    flows, objects = Flows(program, trail.event), program.objects
    for stop in trail.stops:
        for name in list(names_of(objects, stop.node))[:MOST_NAMES]:
            for spot, sureness in mentions.of(name):
                flows.follow(spot, stop.steps, sureness)
    if trail.pile and not trail.habit and (link := chain_link_of(objects, trail.pile[0])):
        for spot, sureness in mentions.of(link):
            flows.follow(spot, (), sureness * LIKELY)
    return flows


def _additions_to_locals(trail: Trail, program: Program) -> list[Site]:
    """Return the sites that add to a suspended call's variables, if such a call has the pile."""
    if not trail.stops or trail.stops[-1].node not in trail.above:
        return []
    call = trail.above[trail.above.index(trail.stops[-1].node) + 1 :][:1]
    is_call = call and program.objects.nodes.inner(call[0], REGISTERS)
    if not is_call or not (function := program.spot_of(call[0])):
        return []
    flows = Flows(program, trail.event)
    for each in scopes.local_mentions(function):
        flows.follow(each, trail.stops[-1].steps, LIKELY)
    adding = [each for each in flows.sites if each.kind == "adds"]
    return adding if len(adding) == 1 else [replace(each, kind="uses") for each in adding]


def _home_of(trail: Trail, program: Program) -> list[int]:
    """Return the scripts with the classes and functions of the objects next to a pile."""
    objects = program.objects
    nodes = [*trail.above[:MOST_HOME], *trail.pile[:MOST_HOME]]
    found = [each.script_id for each in map(objects.scripts.location_of, nodes) if each]
    if trail.habit == habits.MODULES and trail.stops:
        file = objects.nodes.property(trail.stops[0].node, "filename")
        parent = program.script_named(objects.nodes.name(file)) if file else None
        found = [parent, *found] if parent is not None else found
    return [each for each in dict.fromkeys(found) if program.origin_of(each) != Origin.PLATFORM]


def _by_runs(site: Site, program: Program) -> Site:
    if site.kind == "removes":  # one that has never run is the very one to look at
        return site
    factor = ONCE if spots.runs_once(site.spot) else BY_RUNS[program.how_often_run(site.spot)]
    return replace(site, weight=site.weight * factor)


def _times(factor: float, sites: Iterable[Site]) -> Iterator[Site]:
    return (replace(each, weight=each.weight * factor) for each in sites)


def _in_order(sites: Iterable[Site]) -> list[Site]:
    """Return the sites from the weightiest, with only the weightiest at each spot."""
    best = dict[tuple[str, int], Site]()
    for site in sorted(sites, key=lambda each: (-each.weight, each.spot.start)):
        best.setdefault((site.spot.syntax.script.file, site.spot.start), site)
    return list(best.values())
