"""Holders that grow across hosts."""

import gzip
import json
import os
from datetime import UTC, datetime

import pytest

from ddms_server import Dump
from ddms_server.service.trends.growth import trend
from ddms_server.service.trends.holders import ReportedHolders
from ddms_server.service.trends.label_order import in_natural_order
from ddms_server.service.trends.steps import steps_of
from protocol.pprof import Profile, ProfileFrame, Sample
from tests.support.fleet import shop_dump

MB = 1 << 20


def report_of(megabytes, **others):
    """A holder is a name, as in an earlier release's report, or an identity and a name."""
    report = {"holder_bytes": {}, "least_holder_bytes": MB} | others
    for holder, size in megabytes.items():
        identity, name = holder if isinstance(holder, tuple) else (None, holder)
        report["holder_bytes"][name] = int(size * MB)
        if identity:
            row = {"identity": identity, "name": name, "bytes": int(size * MB)}
            report.setdefault("holder_sizes", []).append(row)
    return report


def trend_of(rows, by="build"):
    """Each row is a host, a build and the holders' megabytes, and perhaps more of the report."""
    time, dumps, holdings = datetime.now(UTC), [], {}
    for number, (host, build, holders, *more) in enumerate(rows):
        about = {"host": host, "labels": {"build": build} if build else {}}
        dumps.append(Dump(id=str(number), process="shop", state="complete", time=time, **about))
        holdings[str(number)] = ReportedHolders.of(report_of(holders, **dict(*more)))
    steps, notes = steps_of(dumps, by)
    return trend(steps, by, holdings, notes)


def sentences(found):
    return [f"{holder['name']} {holder['text']}" for holder in found["holders"]]


def test_the_build_that_brought_a_lasting_growth_is_named():
    cache = {"9": 10, "41": 10, "42": 80, "43": 82}
    spike = {"9": 5, "41": 50, "42": 5, "43": 5}
    found = trend_of(
        (f"h{n}", build, {"CACHE": cache[build] if n else 10, "SPIKE": spike[build], "FLAT": 99})
        for build in ("43", "9", "42", "41")
        for n in range(12)
    )
    assert sentences(found) == ["CACHE is 8 times larger in build 42, on 11 of 12 hosts"]
    assert found["holders"][0]["medians"] == [10 * MB, 10 * MB, 80 * MB, 82 * MB]
    assert found["holders"][0]["bytes_delta"] == 11 * 70 * MB


def test_new_pods_and_a_holder_that_was_too_small_to_report():
    old = [(f"old{n}", "f00d", {"A": size}) for n, size in enumerate((9, 10, 90))]
    found = trend_of([*old, ("new", "beef", {"A": 15, "NEW": 30}), ("other", None, {"A": 999})])
    assert sentences(found) == [
        "NEW is at least 30 times larger in build beef, on 1 of 1 host",
        "A is 1.5 times larger in build beef, on 1 of 1 host",
    ]
    assert found["holders"][0]["medians"] == [None, 30 * MB]
    assert found["notes"] == ["Dumps with no label `build` are left out: 1."]


def test_a_new_host_has_no_before_but_a_named_stand_in():
    old = [(f"old{n}", "1", {"A": size}) for n, size in enumerate((9, 10, 90))]
    later = [("old0", "2", {"A": 50}), ("old0", "3", {"A": 50}), ("new", "3", {"A": 51})]
    rows = {row["host"]: row for row in trend_of([*old, *later])["holders"][0]["hosts"]}
    assert (rows["old0"]["before_dump"], rows["old0"]["stand_in"]) == ("0", None)
    assert (rows["new"]["before_dump"], rows["new"]["before_bytes"]) == (None, None)
    assert (rows["new"]["after_dump"], rows["new"]["after_bytes"]) == ("5", 51 * MB)
    assert rows["new"]["stand_in"] == {"host": "old1", "bytes": 10 * MB, "dump": "1"}


def test_over_time_each_host_is_compared_with_itself():
    sizes = {"large": (100, 105, 110), "small": (2, 4, 8)}
    found = trend_of([(host, None, {"A": n}) for host in sizes for n in sizes[host]], by=None)
    assert sentences(found) == [
        "A is 4 times larger in the latest dumps, on 1 of 2 hosts, and still growing"
    ]


def test_a_holder_with_a_new_name_is_compared_with_itself():
    old = {("c", "CACHES['a']"): 10, ("r", "local rows of load (a.py:3)"): 50}
    new = {("c", "CACHES['b']"): 40, ("r", "local rows of load (a.py:9)"): 50}
    found = trend_of([("h", "1", old), ("h", "2", new)])
    assert sentences(found) == ["CACHES['b'] is 4 times larger in build 2, on 1 of 1 host"]
    assert found["holders"][0]["identity"] == "c"


def of_builds(*holders):
    return trend_of(("h", str(build), each) for build, each in enumerate(holders, 1))


@pytest.mark.parametrize(
    ("sizes", "told"),
    [
        ([10 * 1.2**n for n in range(8)], "3.6 times larger in build 8 than in build 1"),
        ([100, 102, 104, 106, 108], "1.08 times larger in build 5 than in build 1"),
        ([10, 11, 10, 30, 31, 29, 30], "3 times larger in build 4"),
        ([50, 5, 5, 40], "8 times larger in build 4"),
        ([0, 0, 0, 20], "at least 20 times larger in build 4"),
        ([10, 14, 9, 13, 10, 14], None),
        ([10, 13, 10, 13], None),
        ([10, 10, 3, 10, 10], None),
        ([10, 10.5, 11], None),
        ([10, 50, 0], None),
    ],
)
def test_growth_is_told_from_noise(sizes, told):
    found = of_builds(*({"A": size} for size in sizes))
    assert [each.split(",")[0] for each in sentences(found)] == ([f"A is {told}"] if told else [])


def test_over_time_a_cache_that_has_filled_is_only_noted():
    found = trend_of([("h", None, {"CACHE": min(n, 4) * 5}) for n in range(1, 13)], by=None)
    assert not found["holders"] and len(found["steps"]) == 5
    assert found["notes"] == [
        "Left out, since they rose and levelled off: CACHE (5.0 MiB → 20.0 MiB)."
    ]


def test_an_edit_that_changes_an_identity_invents_no_growth():
    old = {("a", "Shop$$Lambda$14.rows"): 93, ("b", "CACHE in old.js"): 20, ("c", "libz+0x1f"): 4}
    new = {("x", "Shop$$Lambda$15.rows"): 93, ("y", "STORE in new.js"): 21, ("z", "libz+0xa0"): 8}
    assert sentences(of_builds(old, new)) == [
        "libz+0xa0 is 2 times larger in build 2, on 1 of 1 host"
    ]


def test_a_few_samples_more_are_no_growth():
    sampled = {"sampling_interval": MB // 2}
    rows = [
        ("h", "1", {"few": 2, "many": 20}, sampled),
        ("h", "2", {"few": 5, "many": 60}, sampled),
    ]
    assert [each["name"] for each in trend_of(rows)["holders"]] == ["many"]


def test_runtimes_are_not_compared():
    rows = [("1", 10, "jvm"), ("2", 10, "jvm"), ("3", 90, "python")]
    found = trend_of(("h", build, {"A": size}, {"runtime": kind}) for build, size, kind in rows)
    assert not found["holders"] and [step["name"] for step in found["steps"]] == ["1", "2"]
    assert "only the dumps of jvm count. Left out: 1 of python." in found["notes"][0]


@pytest.mark.parametrize(
    "ordered",
    [
        "build-9 build-10 build-11",
        "1.9 v1.10 2.0-rc2 2.0-rc10 2.0 2.0.1+f00d",
        "2030-01-31 2030-02-01",
        "9-cafe12 10-0ddba1",
    ],
)
def test_values_have_their_natural_order(ordered):
    assert in_natural_order(ordered.split()[::-1]) == ordered.split()


@pytest.mark.parametrize("given", ["9f183d5 1234567 0a1b2c3", "old new", "main 7"])
def test_values_with_no_order_stay_in_that_of_their_dumps(given):
    assert in_natural_order(given.split()) == given.split()


def test_imports_are_in_the_order_of_their_taking(ddms, tmp_path):
    for day, megabytes in ((3, 30), (1, 10), (2, 20)):
        seconds = int(datetime(2020, 1, day, tzinfo=UTC).timestamp())
        sample = Sample((ProfileFrame("keep"),), "", 0, 0, 1, megabytes * MB)
        states_its_time = day != 1
        profile = Profile([sample], time_ns=seconds * 10**9 if states_its_time else 0)
        (file := tmp_path / "heap.pb.gz").write_bytes(gzip.compress(profile.encode()))
        if not states_its_time:
            os.utime(file, (seconds, seconds))
        assert ddms.json("import", file, "--name", "shop")["taken"].startswith(f"2020-01-0{day}")
    [holder] = ddms.json("trend", "--process", "shop")["holders"]
    assert (holder["medians"], holder["course"]) == ([10 * MB, 20 * MB, 30 * MB], "growing")


def test_two_holders_of_one_name_stay_apart():
    old, new = ({("a", "cache"): 90, ("b", "cache"): size} for size in (2, 8))
    found = trend_of([("h", "1", old), ("h", "2", new)])
    assert [(each["identity"], each["factor"]) for each in found["holders"]] == [("b", 4)]


@pytest.mark.parametrize("builds", ["123", "321"])
def test_a_report_with_no_identities_is_matched_by_name(builds):
    holders = [{"CACHES['a']": 10}, {("c", "CACHES['a']"): 10}, {("c", "CACHES['b']"): 10}]
    rows = [("h", build, each) for build, each in zip(builds, holders, strict=True)]
    assert not trend_of(rows)["holders"]
    [grown] = trend_of([*rows, ("h", "4", {("c", "CACHES"): 30})])["holders"]
    assert grown["medians"] == [10 * MB, 10 * MB, 10 * MB, 30 * MB]


@pytest.mark.parametrize("rows", [7, [7], [{}], [{"identity": [1], "name": "a", "bytes": 1}]])
def test_unsound_identities_spoil_a_report(rows):
    assert ReportedHolders.of(report_of({"a": 1}) | {"holder_sizes": rows}) is None


@pytest.mark.parametrize("holders", [None, [1], {"a": "1"}, {"a": -1}, {"a": 1.5}])
def test_an_unsound_report_counts_as_none(holders):
    assert ReportedHolders.of({"holder_bytes": holders, "least_holder_bytes": 1}) is None


def test_from_a_laptop_and_then_from_the_reports_alone(host, bucket, proxy, ddms, tmp_path):
    for name, later_kib in (("a", 800), ("b", 800), ("c", 100)):
        daemon = host(name)
        for build, kib in (("41", 100), ("42", later_kib)):
            daemon.archived(shop_dump(tmp_path / "dump", kib, 3000).read_bytes(), build=build)
    asked = "trend", "--process", "sh*", "--archive", bucket.url
    assert "with no report are left out: 6" in ddms(*asked, "--analyze", "0").stdout
    assert "has the label `biuld`" in ddms(*asked, "--by", "biuld", status=1).stderr
    first, *_, last = ddms(*asked, "--by", "build").stdout.splitlines()
    assert "Shop.CACHE is 8 times larger in build 42, on 2 of 3 hosts" in first
    assert last.startswith("Next: ddms diff ")

    proxy.requests.clear()
    found = host("new").client.trend("shop")
    assert [holder["grown_hosts"] for holder in found["holders"]] == [2]
    assert not found["unreported"] and not [each for each in proxy.requests if ".gz" in each]

    damaged = bucket.listed("reports")[0]
    bucket.write(
        damaged, json.dumps(json.loads(bucket.read(damaged)) | {"holder_bytes": 1}).encode()
    )
    assert len(host("newer").client.trend("shop")["unreported"]) == 1
    assert ddms.json(*asked, "--data-dir", tmp_path / "laptop")["unreported"] == []

    assert host("redacting", "--redact").client.trend("shop")["holders"]
    assert list((tmp_path / "new").rglob("*.report.json"))
    assert not list((tmp_path / "redacting").rglob("*.report.json"))


def test_a_damaged_dump_is_left_out(host, bucket, ddms, tmp_path):
    daemon = host("a")
    for build, kib in (("1", 50), ("2", 100), ("3", 800)):
        daemon.archived(shop_dump(tmp_path / "dump", kib).read_bytes(), build=build)
        if build == "1":
            bucket.write(*bucket.listed("dumps"), b"")
    done = ddms("trend", "--process", "shop", "--by", "build", "--archive", bucket.url)
    assert "is damaged" in done.stderr and "8 times larger in build 3" in done.stdout
