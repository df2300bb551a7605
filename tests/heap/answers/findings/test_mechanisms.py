"""A mechanism is named where the dump proves it, and never for what only looks like it."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from ddms_server import heap
from ddms_server.heap.answers.findings.choosing import Share
from ddms_server.heap.answers.findings.mechanism import mechanism_of
from ddms_server.heap.languages.opening import open_owners
from tests.support import needs
from tests.support.jvm import javac

PROGRAMS = Path(__file__).parent / "mechanisms"

# By a field, or the end of a class's name, that is on the way to what piles up.
JAVA = {
    "cancelledTasks": "cancelled-tasks",
    "liveTasks": None,
    "cancelledTimer": "cancelled-tasks",
    "liveTimer": None,
    "pending": "pending-callbacks",
    "eachWithOneCallback": None,
    "keyInValue": "weak-key-held-by-value",
    "keyWeaklyInValue": None,
    "$Scratch": "weak-key-held-by-value",
    "$HarmlessScratch": None,
    "neverReset": "stream-not-reset",
    "reader": "stream-not-reset",
    "wasReset": None,
    "open": "not-closed",
    "ended": None,
    "idlePools": "pools-not-shut-down",
    "closedPools": None,
    "hooks": "hooks-not-removed",
    "files": "hooks-not-removed",
    "audit": "hooks-not-removed",
}
PYTHON = {
    ".StoppedLoop": "cancelled-tasks",
    ".BusyLoop": None,
    "pending_asyncio": "pending-callbacks",
    "done_asyncio": None,
    "pending": "pending-callbacks",
    "finished": None,
    "unset_event": "pending-callbacks",
    "key_in_value": "weak-key-held-by-value",
    "key_weakly_in_value": None,
    "never_cleared": "stream-not-reset",
    "cleared": None,
    ".ForkHook": "hooks-not-removed",
    "plain_callbacks": None,
    "audit": "hooks-not-removed",
    "loggerDict": "loggers-by-name",
    "unbounded": "unbounded-memo",
    "bounded": None,
    "bounded_with_a_dict": None,
    "raised_again": "exception-raised-again",
    "raised_deep": None,
}
JAVASCRIPT = {
    "pending": "pending-callbacks",
    "raced": "pending-callbacks",
    "settled": None,
    "eachWithOneCallback": None,
    "emitter": "hooks-not-removed",
    "eachWithOneListener": None,
    "emitterWithData": None,
    "SIGHUP": "hooks-not-removed",
    "signal": "hooks-not-removed",
    "timerListMap": "intervals-not-cleared",
    "timeouts": None,
    "reloading": "modules-reloaded",
    "loadingOnce": None,
    "cleared": None,
}
EXPECTED = {"java": JAVA, "python": PYTHON, "javascript": JAVASCRIPT}
# Redaction takes the numbers and texts on which these proofs rest.
LOST_TO_REDACTION = {
    "java": {"cancelledTimer", "idlePools"},
    "python": {"pending", "unset_event", "key_in_value", ".ForkHook", "loggerDict"},
    "javascript": set(),
}
# Redaction changes these names, so that the test cannot find them.
RENAMED = ("SIGHUP", "settled", "reloading", "loadingOnce")


@pytest.fixture(scope="module", params=EXPECTED)
def program(request, dumper, tmp_path_factory):
    """Return a language, and the dump of its program."""
    if request.param == "python":
        return "python", dumper.python("all", PROGRAMS / "mechanisms.py")
    if request.param == "javascript":
        return "javascript", dumper.node("all", PROGRAMS / "mechanisms.js")
    folder = tmp_path_factory.mktemp("mechanisms")
    javac(folder, PROGRAMS / "Mechanisms.java")
    dump = folder / "java.hprof"
    subprocess.run([needs.program("java"), "-cp", folder, "Mechanisms", dump], check=True)
    return "java", dump


def mechanisms_at(dump, places):
    """Return the name of the mechanism of the heaviest route at each place."""
    opened = heap.Heap(dump)
    owners = open_owners(opened._opened[0])
    objects, routes, found = owners.objects, owners.routes, {}
    for route in np.argsort(-routes.heap_bytes, kind="stable")[1:4000].tolist():
        link = owners.link(route)
        for place in places:
            is_of_class = place[0] in ".$" and objects.class_name(link.node).endswith(place)
            if place not in found and (link.via == place or is_of_class):
                share = Share([route], [])
                proved = mechanism_of(objects, share, routes.heap_bytes)
                found[place] = proved and proved.name
        if len(found) == len(places):
            break
    return found


def test_each_mechanism_is_named_and_no_look_alike(program):
    language, dump = program
    assert mechanisms_at(dump, EXPECTED[language]) == EXPECTED[language]


def test_a_redacted_dump_has_what_its_shape_proves(program, tmp_path):
    language, dump = program
    redacted = tmp_path / f"redacted{dump.suffix}"
    heap.export(dump, redacted, redact=True)
    expected = EXPECTED[language] | dict.fromkeys(LOST_TO_REDACTION[language])
    expected = {place: name for place, name in expected.items() if place not in RENAMED}
    assert mechanisms_at(redacted, expected) == expected
