"""`diff` tells a leak from a cache that fills or churns, and finds it in a pool's large steps."""

import subprocess

import pytest

from ddms_server import heap
from ddms_server.cli.gates.accepted_leaks import AcceptedLeaks
from ddms_server.heap.answers.listed_growth import MOST_HOLDERS
from tests.support import needs, wire
from tests.support.art import Art
from tests.support.process_facts import facts, with_facts

MIB = 1 << 20


class Shop(Art):
    """A heap in the making, with the few classes that these programs need."""

    def __init__(self):
        super().__init__()
        self.define("java.util.ArrayList", elementData="L", size="I")
        self.define("java.lang.AbstractStringBuilder", value="L", count="I")
        self.define("java.lang.StringBuilder", parent="java.lang.AbstractStringBuilder")
        self.define("shop.Entry", data="L")
        self.define("shop.Tenant", pages="L", listeners="L")

    def list_of(self, items, capacity=0):
        slots = self.array(*items, *[0] * (capacity - len(items)))
        return self.new("java.util.ArrayList", elementData=slots, size=len(items))

    def entries(self, count, size):
        return self.list_of([self.new("shop.Entry", data=self.blob(size)) for _ in range(count)])

    def blob(self, size):
        return self.bytes(bytes(size))


@pytest.fixture
def series(tmp_path):
    """Return the paths of a dump for each step, whose statics are `program(shop, step)`."""

    def dumped(program, *steps):
        paths = []
        for number, step in enumerate(steps):
            shop = Shop()
            shop.define("shop.Shop", statics=program(shop, step))
            shop.root(shop.blob(8 * number))  # no two dumps of a running program are the same
            paths.append(shop.save(tmp_path / f"{number}.hprof", time_ms=1000 + number))
        return paths

    return dumped


def cache_and_listeners(shop, counts):
    return {"CACHE": shop.entries(counts[0], 4000), "LISTENERS": shop.entries(counts[1], 200)}


def named(holders):
    return [each.name for each in holders]


@pytest.mark.parametrize(
    ("last_count", "last_minute", "verdict"),
    [(620, 62, "unknown"), (602, 62, "steady"), (620, 120, "steady")],
)
def test_a_last_dump_that_came_too_soon_clears_no_leak(series, last_count, last_minute, verdict):
    dumps = series(cache_and_listeners, (1, 0), (600, 0), (last_count, 0))
    timed = map(with_facts, dumps, map(facts, (0, 60, last_minute)))
    assert heap.diff(*timed).verdict == verdict


def test_a_small_leak_is_found_beside_a_cache_that_filled(ddms, series):
    dumps = series(cache_and_listeners, (10, 10), (900, 20), (900, 30))
    result = heap.diff(*dumps)
    [leak], [cache] = result.holders, result.levelled_off
    assert (result.verdict, leak.name, cache.name) == ("growing", "Shop.LISTENERS", "Shop.CACHE")
    assert leak.bytes == [2352, 4672, 6992]
    assert [row.name for row in result.classes] == []
    said = ddms("diff", *dumps, "--max-growth", "1MB", status=3)
    assert said.stdout.startswith(
        "Growing: it gains 2.3 KiB from dump to dump, over 3 dumps.\n"
        "Shop.LISTENERS +4.5 KiB, +20 entries\n"
    )
    assert "CACHE" not in said.stdout
    assert "most in Shop.CACHE" in said.stderr


def test_a_leak_is_found_beside_a_cache_in_the_same_objects(series):
    def program(shop, counts):
        def tenant():
            pages, listeners = shop.entries(counts[0], 4000), shop.entries(counts[1], 200)
            return shop.new("shop.Tenant", pages=pages, listeners=listeners)

        return {"TENANTS": shop.list_of([tenant() for _ in range(4)])}

    result = heap.diff(*series(program, (1, 10), (200, 20), (200, 30)))
    [leak] = result.holders
    assert (result.verdict, leak.entries_delta) == ("growing", 4 * 20)
    assert "Tenant.listeners" in leak.name
    assert leak.bytes_delta == 4 * 20 * (4 + 12 + 216)


@pytest.mark.parametrize(
    ("steps", "verdict"),
    [
        pytest.param([(10, 1), (900, 1), (900, 1)], "steady", id="filled"),
        pytest.param([(10, 1), (10, 2), (10, 3)], "steady", id="a few hundred bytes"),
        pytest.param([(10, 1), (10, 1), (20, 1)], "steady", id="a little work in flight"),
        pytest.param([(10, 1), (10, 1)], "steady", id="two alike"),
        pytest.param([(10, 1), (900, 1)], "unknown", id="two unlike"),
        pytest.param([(10, 1), (10, 1), (900, 1)], "unknown", id="much at the end"),
        pytest.param([(10, 1), (900, 1), (1000, 1)], "unknown", id="slowing"),
        pytest.param([(10, 1), (90, 1), (90, 1), (170, 1)], "growing", id="in steps"),
    ],
)
def test_the_verdict(series, steps, verdict):
    result = heap.diff(*series(cache_and_listeners, *steps))
    assert result.verdict == verdict
    assert ("Take a" in result.verdict_text) == (verdict == "unknown")


@pytest.mark.parametrize(
    ("counts", "repeats", "verdict"),
    [
        ((0, 2, 4), 2, "growing"),
        ((0, 2, 4), None, "steady"),
        ((0, 2, 4), 50, "steady"),
        ((0, 2, 2), 2, "steady"),
    ],
)
def test_one_small_object_for_each_repeat_is_a_leak(series, counts, repeats, verdict):
    def program(shop, count):
        return {"SEEN": shop.list_of([shop.new("shop.Entry") for _ in range(count)], capacity=8)}

    assert heap.diff(*series(program, *counts), repeats=repeats).verdict == verdict


def test_what_moves_from_one_holder_to_another_is_no_doubt(series):
    def program(shop, waiting):
        return {"WAITING": shop.entries(waiting, 4000), "DONE": shop.entries(500 - waiting, 4000)}

    assert heap.diff(*series(program, 500, 500, 0)).verdict == "steady"


@pytest.mark.parametrize(
    ("sizes", "verdict"), [((400, 408, 416), "steady"), ((400, 800, 1200), "growing")]
)
def test_entries_that_get_longer_leak_only_beyond_drift(series, sizes, verdict):
    dumps = series(lambda shop, size: {"RECENT": shop.entries(500, size)}, *sizes)
    assert heap.diff(*dumps).verdict == verdict


def test_a_buffer_that_doubles_is_judged_by_what_it_uses(series):
    def program(shop, step):
        used, capacity = step
        return {"LOG": shop.new("java.lang.StringBuilder", value=shop.blob(capacity), count=used)}

    dumps = series(program, (90_000, 1 << 17), (160_000, 1 << 18), (230_000, 1 << 18))
    result = heap.diff(*dumps)
    [log] = result.holders
    assert (result.verdict, log.bytes_delta, log.entries_delta) == ("growing", 1 << 17, None)
    assert log.used_bytes == pytest.approx([90_000, 160_000, 230_000], abs=64)


def test_a_pool_that_took_one_block_may_take_the_next(series):
    dumps = series(lambda shop, blocks: {"POOL": shop.entries(blocks, MIB)}, 1, 2, 2)
    result = heap.diff(*dumps)
    assert (result.verdict, named(result.holders)) == ("unknown", ["Shop.POOL"])


def test_one_object_added_again_and_again_is_a_leak(series):
    def program(shop, count):
        return {"LISTENERS": shop.list_of([shop.new("shop.Entry")] * count, capacity=4000)}

    [leak] = heap.diff(*series(program, 1000, 2000, 3000)).holders
    assert (leak.course, leak.entries_delta) == ("growing", 2000)


@pytest.mark.parametrize(
    ("program", "entries"),
    [
        pytest.param(lambda shop, n: shop.blob(10_000 * n), None, id="bytes"),
        pytest.param(
            lambda shop, n: shop.array(*[shop.blob(99) for _ in range(50 * n)], *[0] * 999 * n),
            100,
            id="capacity",
        ),
        pytest.param(
            lambda shop, n: shop.list_of([shop.entries(500, 8) for _ in range(n)]),
            1000,
            id="a few lists in a list",
        ),
    ],
)
def test_entries_are_what_was_added(series, program, entries):
    dumps = series(lambda shop, step: {"KEPT": program(shop, step)}, 1, 2, 3)
    assert heap.diff(*dumps).holders[0].entries_delta == entries


def test_a_hash_table_counts_its_entries_and_not_its_slots(series):
    def program(shop, step):
        shop.define("shop.Symbol", next="L", text="L")
        heads = [0] * 40
        for number in range(100 * step):
            heads[number % 40] = shop.new("shop.Symbol", next=heads[number % 40], text=shop.blob(8))
        return {"BUCKETS": shop.array(*heads)}

    assert heap.diff(*series(program, 1, 2, 3)).holders[0].entries_delta == 200


@pytest.mark.parametrize(("stride", "verdict"), [(7, "steady"), (1, "growing")])
def test_a_static_table_that_is_used_by_hash_is_bounded(series, stride, verdict):
    def program(shop, step):
        slots = [0] * 512
        for number in range(20 * step):
            slots[number * stride] = shop.new("shop.Entry", data=shop.blob(200))
        return {"TABLE": shop.array(*slots)}

    assert heap.diff(*series(program, 1, 2, 3)).verdict == verdict


def test_what_is_held_softly_is_said_and_is_no_leak(ddms, series):
    def program(shop, step):
        shop.define("java.lang.ref.SoftReference", parent="java.lang.ref.Reference")
        pages = shop.entries(100 * step, 4000)
        return {"PAGES": shop.new("java.lang.ref.SoftReference", referent=pages)}

    verdict, soft, *_ = ddms("diff", *series(program, 1, 2, 3)).stdout.splitlines()
    assert verdict.startswith("Steady")
    assert soft.startswith("Shop.PAGES +787.5 KiB is held softly")


def test_a_leak_is_not_excused_by_its_soft_parts(series):
    def program(shop, step):
        shop.define("java.lang.ref.SoftReference", parent="java.lang.ref.Reference")

        def tenant():
            pages = shop.new("java.lang.ref.SoftReference", referent=shop.blob(3000))
            return shop.new("shop.Tenant", pages=pages, listeners=shop.blob(1000))

        return {"TENANTS": shop.list_of([tenant() for _ in range(100 * step)])}

    assert heap.diff(*series(program, 1, 2, 3)).verdict == "growing"


@pytest.mark.parametrize(("has_keys", "verdict"), [(False, "steady"), (True, "growing")])
def test_a_weak_map_is_not_blamed_for_entries_whose_keys_have_gone(series, has_keys, verdict):
    def program(shop, step):
        entry = "java.util.WeakHashMap$Entry"
        shop.define(entry, parent="java.lang.ref.Reference", value="L", next="L")
        key, head = shop.root(shop.blob(8)) * has_keys, 0
        for _ in range(100 * step):
            head = shop.new(entry, referent=key, value=shop.blob(400), next=head)
        return {"TABLE": shop.array(head)}

    assert heap.diff(*series(program, 1, 2, 3)).verdict == verdict


def test_dumps_that_cannot_be_compared_have_no_verdict(series):
    first, second, _ = series(cache_and_listeners, (10, 1), (900, 1), (900, 1))
    assert heap.diff(first, first).verdict == heap.diff(second, first).verdict == "unknown"


WARMING_NODE = """
const handlers = Array.from({ length: 900 }, (_, n) =>
  eval(`() => (order) => order.lines.map((line) => ({ total${n}: line * ${n} })).length`)());
globalThis.handlers = handlers;
globalThis.transcript = "";
globalThis.hits = {};
process.argv.slice(2).forEach((file, round) => {
  for (const handle of handlers.slice(0, 300 * (round + 1)))
    for (let i = 0; i < 30; i++) handle({ lines: [1, 2, 3] });
  if (process.argv[1] === "leaky") for (let i = 0; i < 200; i++) transcript += `line ${i}\\n`;
  if (process.argv[1] === "leaky") for (let i = 0; i < 30; i++) hits[`/${round}/${i}`] = { i };
  require("v8").writeHeapSnapshot(file);
});
"""


@pytest.mark.parametrize(
    ("variant", "found"), [("fixed", {}), ("leaky", {"transcript": None, "hits": 60})]
)
def test_compiled_code_is_no_leak_and_hides_none(tmp_path, variant, found):
    files = [tmp_path / f"{number}.heapsnapshot" for number in range(3)]
    subprocess.run([needs.program("node"), "-e", WARMING_NODE, variant, *files], check=True)
    result = heap.diff(*files)
    assert result.bytes_delta > 200_000
    entries = {each.name.removeprefix("globalThis."): each.entries_delta for each in result.holders}
    assert entries == found


def test_a_dump_with_no_objects_shows_nothing_to_be_steady(series, tmp_path):
    (empty := tmp_path / "empty").write_bytes(
        wire.hprof_header() + wire.record(0x1C, b"") + wire.END
    )
    result = heap.diff(empty, *series(cache_and_listeners, (0, 100), (0, 200)))
    assert (result.verdict, result.partial) == ("unknown", False)
    assert "no objects" in result.verdict_text


def test_a_builder_whose_length_was_redacted_is_not_taken_to_be_empty(series):
    def program(shop, size):
        return {"LOG": shop.new("java.lang.StringBuilder", value=shop.blob(size), count=size)}

    paths = series(program, 100_000, 200_000, 300_000)
    redacted = [path.with_stem(f"redacted-{path.stem}") for path in paths]
    for path, target in zip(paths, redacted, strict=True):
        heap.export(path, target, redact=True)
    assert named(heap.diff(*redacted).holders) == ["Shop.LOG"]


def test_accepting_all_that_is_listed_hides_no_smaller_leak(series):
    def program(shop, count):
        known = {f"KNOWN_{number}": shop.entries(count, 400) for number in range(MOST_HOLDERS)}
        return known | {"NEW": shop.entries(count, 200)}

    result = heap.diff(*series(program, 10, 20, 30))
    rest = AcceptedLeaks(["Shop.KNOWN_*"], None).set_aside_in(result)
    assert (rest.holders, rest.verdict) == ([], "unknown")
    assert rest.unlisted_holders == 1
