"""From a running program to an answer."""

import re
import subprocess

import pytest

from ddms_server import heap
from tests.support import needs

# HotSpot gives these fields or padding that a dump does not show.
HIDDEN_FIELDS = {
    "java.lang.Thread",
    "java.lang.Module",
    "java.lang.invoke.MemberName",
    "java.lang.invoke.ResolvedMethodName",
    "java.lang.invoke.MethodHandleNatives$CallSiteContext",
    "java.lang.InternalError",
}


@pytest.mark.parametrize("flags", [[], ["-XX:-UseCompressedOops"]])
def test_a_jvms_sizes_equal_jcmds_and_its_leak_is_named(daemon, java, flags):
    jvm = java(*flags, mebibytes=20).wait_until_running()
    dump = daemon.client.dump(process := daemon.client.attach(jvm.target))
    daemon.client.gc(process)
    listing = subprocess.check_output(
        [needs.program("jcmd"), str(jvm.pid), "GC.class_histogram"], text=True
    )
    theirs = {
        name: (int(n), int(size))
        for n, size, name in re.findall(r"\d+: +(\d+) +(\d+) +(\S+)", listing)
    }
    result = heap.Heap(dump.path).analyze()
    shared = [row for row in result.classes if row.name in theirs and row.name != "java.lang.Class"]
    differing = {
        row.name
        for row in shared
        if row.shallow_bytes * theirs[row.name][0] != row.instances * theirs[row.name][1]
    }
    inherited = ("ClassLoader", "Thread", "ReferenceHandler")
    assert (
        len(shared) > 150
        and {name for name in differing if not name.endswith(inherited)} <= HIDDEN_FIELDS
    )
    suspect = result.suspects[0]
    assert [step.via for step in suspect.path] == ["class", "KEPT"]
    assert suspect.retained_bytes == pytest.approx(20 << 20, rel=0.01)


def test_diff_and_why_on_python(daemon, launch, ddms):
    app = launch()
    app.do("class Session: pass\nOLD = [Session() for _ in range(100)]")
    before = daemon.client.dump(daemon.client.wait_for("app"))
    app.do("NEW = [Session() for _ in range(5000)]; del OLD[:30]")
    after = daemon.client.dump("app")
    top = ddms.json("diff", before.id, after.id)["classes"][0]
    assert (top["name"], top["instances_delta"], top["new_instances"]) == (
        "__main__.Session",
        4970,
        5000,
    )
    said = ddms(
        "diff",
        before.id,
        after.id,
        "--max-growth",
        "100KB",
        "--max-instances",
        "Session=10",
        status=3,
    ).stderr
    assert "most in __main__.NEW" in said and "4,970 more instances" in said
    remote = {"DDMS_TOKEN": daemon.contact["token"]}
    assert (
        ".NEW -> builtins.list\n"
        in ddms("why", after.id, "Session", "--url", daemon.api, env=remote).stdout
    )


def test_a_path_shows_a_dicts_key_and_unlike_dumps_pass_no_budget(daemon, launch, ddms):
    launch().do("CACHES = {'few': [], 'pages': {404: [bytes(1000) + b'.' for _ in range(9000)]}}")
    dump = daemon.client.dump(daemon.client.wait_for("app"))
    first = heap.Heap(dump.path).analyze().suspects[0]
    assert first.name == "__main__.CACHES['pages'][*]"  # a number may differ in each run
    assert [step.via for step in first.path[-3:]] == ["CACHES", "['pages']", "[404]"]
    other = needs.corpus("hprof/jdk6-agent-small.hprof.xz")
    assert (
        "different runtimes" in ddms("diff", dump.id, other, "--max-growth", "1GB", status=1).stderr
    )
    daemon.client.heap("app")
    assert daemon.client.status().counters["skipped_packets"] == 0
