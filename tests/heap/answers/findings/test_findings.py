"""Sizes, paths, `why` and waste, on heaps that are small enough to add up by eye."""

import pytest

from ddms_server import heap
from tests.support import needs
from tests.support.art import Art

ORDER = 12 + 1016  # with its bytes


class Shop(Art):
    def __init__(self):
        super().__init__()
        self.define("java.util.ArrayList", elementData="L", size="I")
        self.define("shop.Order", body="L")

    def orders(self, count, name="shop.Order"):
        return [self.new(name, body=self.bytes(bytes([n % 256]) * 1000)) for n in range(count)]

    def listed(self, items, room=0):
        array = self.array(*items, *[0] * room)
        return self.new("java.util.ArrayList", elementData=array, size=len(items))


@pytest.fixture
def opened(tmp_path):
    return lambda art: heap.Heap(art.save(tmp_path / "dump"))


def test_why_groups_by_path_and_its_parts_add_up(opened):
    shop = Shop()
    tenants = shop.listed([shop.listed(shop.orders(20)) for _ in range(10)])
    giant = shop.new("shop.Order", body=shop.bytes(bytes(500_000)))
    few = {f"ONE_{n}": order for n, order in enumerate(shop.orders(40))}
    catalog = shop.listed(shop.orders(60))
    shop.define(
        "shop.Shop", statics={"TENANTS": tenants, "CATALOG": catalog, "GIANT": giant, **few}
    )
    shop.orders(2)
    dump = opened(shop)
    found = dump.why("Order")
    assert [(each.name, each.instances, each.retained_bytes) for each in found[:3]] == [
        ("Shop.GIANT", 1, 12 + 500_016),
        ("Shop.TENANTS", 200, 200 * ORDER),
        ("Shop.CATALOG", 60, 60 * ORDER),
    ]
    assert (found[-1].name, found.notes) == ("13 other paths", ["2 more are garbage."])
    [row] = [row for row in dump.analyze().classes if row.name == "shop.Order"]
    assert sum(each.instances for each in found) == row.instances - 2
    assert sum(each.retained_bytes for each in found) == row.retained_bytes


def test_why_keeps_namesakes_apart_and_counts_nested_objects_once(opened):
    shop, link = Shop(), 0
    shop.define("a.Session", body="L"), shop.define("b.Session", body="L")
    for _ in range(5):
        link = shop.new("b.Session", body=link)
    shop.define("shop.Shop", statics={"ALL": shop.listed([*shop.orders(3, "a.Session"), link])})
    assert [(e.class_, e.instances, e.retained_bytes) for e in opened(shop).why("Session")] == [
        ("a.Session", 3, 3 * ORDER),
        ("b.Session", 5, 5 * 12),
    ]


def test_memory_outside_the_heap_counts(ddms, opened, tmp_path):
    shop, pixels = Shop(), 8 << 20
    registry = "libcore.util.NativeAllocationRegistry"
    shop.define("android.graphics.Bitmap"), shop.define(registry, size="J")
    shop.define("sun.misc.Cleaner", "java.lang.ref.Reference", thunk="L")
    shop.define("Thunk", **{"this$0": "L"})
    thunk = shop.new("Thunk", **{"this$0": shop.new(registry, size=pixels | 1)})
    bitmaps = [shop.new("android.graphics.Bitmap") for _ in range(11)]
    for bitmap in bitmaps:
        shop.root(shop.new("sun.misc.Cleaner", referent=bitmap, thunk=thunk))
    statics = {"CACHE": shop.listed(bitmaps[1:]), "ORDERS": shop.listed(shop.orders(300))}
    shop.define("shop.Images", statics=statics)
    dump = opened(shop)
    first, [group] = dump.analyze().suspects[0], dump.why("Bitmap")
    assert (first.name, first.native_bytes) == ("Images.CACHE", 10 * pixels)
    assert (group.instances, group.native_bytes) == (10, 10 * pixels)
    said = ddms("analyze", tmp_path / "dump", "--max-bytes", "50MiB", status=3)
    assert "most by Images.CACHE" in said.stderr
    assert said.stdout.startswith("Images.CACHE holds 80.0 MiB (100%), 80.0 MiB of it outside")


def test_direct_buffers_count_once_and_survive_redaction(tmp_path):
    path = needs.corpus("hprof/jdk7-direct-buffers.hprof.xz")
    heap.export(path, tmp_path / "redacted", redact=True)
    with heap.Heap(path) as dump:
        [owned] = dump.sql(
            'select sum(capacity) as n from "java.nio.DirectByteBuffer" where cleaner is not null'
        )
        plain = dump.analyze()
    redacted = heap.Heap(tmp_path / "redacted").analyze()
    for result in (plain, redacted):  # stacks and inflaters add a little, but under one buffer
        assert owned["n"] <= result.native_bytes < owned["n"] + (1 << 20)


def test_what_is_held_softly_or_queued_is_no_garbage(ddms, opened, tmp_path):
    shop = Shop()
    shop.define("java.lang.ref.SoftReference", "java.lang.ref.Reference")
    shop.define("java.lang.ref.FinalizerReference", "java.lang.ref.Reference", zombie="L")
    soft = [shop.new("java.lang.ref.SoftReference", referent=each) for each in shop.orders(30)]
    queued = [shop.new("java.lang.ref.FinalizerReference", zombie=each) for each in shop.orders(20)]
    unseen = shop.new("java.lang.ref.FinalizerReference", referent=shop.orders(1)[0])
    shop.define("shop.Shop", statics={"CACHE": shop.listed(soft)})
    shop.root(shop.array(*queued, unseen))
    dump = opened(shop)
    result = dump.analyze()
    assert (result.soft_bytes, result.finalizer_bytes) == (30 * ORDER, 20 * ORDER)
    assert result.total_bytes - result.reachable_bytes == ORDER
    assert [(each.name, each.how, each.retained_bytes) for each in dump.why("Order")] == [
        ("Shop.CACHE", "held softly", 30 * ORDER),
        ("the finalizer queue", "waiting to be finalized", 20 * ORDER),
    ]
    ddms("analyze", tmp_path / "dump", "--max-bytes", "40KB", status=3)


def test_a_dump_that_lists_no_class_as_a_root(tmp_path):
    """As `jhsdb jmap` writes it."""
    shop = Art(classes_are_roots=False)
    shop.define("java.io.DeleteOnExitHook", statics={"files": shop.bytes(bytes(100_000))})
    [first] = heap.Heap(shop.save(tmp_path / "dump")).analyze().suspects
    assert (first.name, first.retained_bytes) == ("DeleteOnExitHook.files", 100_016)


def test_a_chain_of_unlike_classes_has_a_short_path(opened):
    shop, link = Shop(), 0
    for number in range(300):
        shop.define(f"shop.Link{number}", next="L", body="L")
    for number in range(900):
        link = shop.new(f"shop.Link{number % 300}", next=link, body=shop.orders(1)[0])
    shop.define("shop.Shop", statics={"HEAD": link})
    dump = opened(shop)
    assert "Shop.HEAD" in dump.analyze().suspects[0].name
    assert all(len(each.path) < 110 and len(each.short_path) < 200 for each in dump.why("Order"))


def test_a_librarys_static_that_only_leads_there_is_not_in_the_name(opened):
    shop = Shop()
    shop.define("shop.Servlet", recent="L")
    servlet = shop.new("shop.Servlet", recent=shop.listed(shop.orders(50)))
    shop.define("org.apache.naming.Access", statics={"tokens": servlet})
    assert opened(shop).analyze().suspects[0].name == "Servlet.recent"


def test_waste_has_its_holder_and_its_bytes(opened):
    shop = Shop()
    shop.define("shop.Product", tags="L", sizes="L", image="L")
    products = [
        shop.new(
            "shop.Product",
            tags=shop.listed([], room=13),
            sizes=shop.listed(shop.orders(1), room=99),
            image=shop.bytes(b"same" * 500),
        )
        for _ in range(50)
    ]
    shop.define("shop.Shop", statics={"CACHE": shop.listed(products)})
    result = opened(shop).analyze()
    assert [
        (w.holder, w.state, w.instances, w.wasted_bytes) for w in result.sparse_collections
    ] == [
        ("Product.sizes", "oversized", 50, pytest.approx(50 * 416 * 0.99, abs=1)),
        ("Product.tags", "empty", 50, 50 * (16 + 64)),
    ]
    assert (result.duplicates[0].holder, result.duplicates[0].copies) == ("Product.image", 50)


def test_waste_under_one_name_is_one_entry(opened):
    shop = Shop()
    shop.define("io.netty.Queue", getters="L", putters="L")
    queues = [
        shop.new("io.netty.Queue", getters=shop.listed([], 13), putters=shop.listed([], 13))
        for _ in range(50)
    ]
    shop.define("shop.Shop", statics={"QUEUES": shop.listed(queues)})
    [waste] = opened(shop).analyze().sparse_collections
    assert (waste.holder, waste.instances, waste.wasted_bytes) == ("Shop.QUEUES", 100, 8000)


def test_a_cut_text_is_marked_though_it_has_emoji(ddms, opened, tmp_path):
    shop, text = Shop(), "\N{GRINNING FACE}" * 3 + "x" * 300
    shop.define("java.lang.String", value="L", coder="B")
    texts = (shop.bytes(text.encode("utf-16-le")) for _ in range(50))
    names = [shop.new("java.lang.String", value=each, coder=1) for each in texts]
    shop.define("shop.Shop", statics={"NAMES": shop.listed(names)})
    assert opened(shop).analyze().duplicates[0].text == f"{text[:160]}…"
    assert f"50 copies of '{text[:40]}…'" in ddms("analyze", tmp_path / "dump").stdout


def test_a_small_holders_size_does_not_depend_on_the_heaps(opened):
    def sizes(cached):
        shop = Shop()
        parts = {name: shop.listed(shop.orders(40)) for name in "abcde"}
        shop.define("shop.Config", **dict.fromkeys(parts, "L"))
        cache = shop.listed([shop.bytes(bytes(100_000)) for _ in range(cached)])
        shop.define(
            "shop.Shop", statics={"CONFIG": shop.new("shop.Config", **parts), "CACHE": cache}
        )
        return opened(shop).analyze(tree=True).holder_bytes

    small, large = sizes(20), sizes(200)
    assert len(small) == 6 and list(large) == ["Shop.CACHE"]


def test_a_redacted_dump_cannot_tell_its_copies(opened, tmp_path):
    shop = Shop()
    shop.define("java.lang.String", value="L")
    names = [shop.new("java.lang.String", value=shop.bytes(b"name %d" % n)) for n in range(9)]
    shop.define("shop.Shop", statics={"ALL": shop.listed(shop.orders(50) + names)})
    assert opened(shop).analyze().duplicates == []
    heap.export(tmp_path / "dump", tmp_path / "redacted", redact=True)
    assert heap.Heap(tmp_path / "redacted").analyze().duplicates is None


LISTENERS = """
const config = module.exports = new (require("events"))().setMaxListeners(0);
class Session { rows = new Array(2000).fill(0.5); onReload() { return config; } }
for (let n = 0; n < 500; n++) { const s = new Session(); config.on("reload", s.onReload.bind(s)); }
globalThis.keep = () => config;
setImmediate(() => require("v8").writeHeapSnapshot(process.argv[3]));
"""


def test_a_bound_listener_is_named_and_its_emitter_only_once(dumper, tmp_path):
    (tmp_path / "app.js").write_text(LISTENERS)
    dump = heap.Heap(dumper.node("-", tmp_path / "app.js"))
    top = dump.analyze().suspects[0]
    assert top.name.endswith("._events.reload") and " and " not in top.name
    assert "function onReload (app.js:3)" in top.short_path
    listener = dump.show(top.name).entries[0].value
    assert "It is the function onReload (app.js:3)." in dump.show(listener).notes


NODE_SERVICE = """
class Order { constructor() { this.lines = new Array(500).fill(1); } }
const cache = new Map();
require("http");
const kept = () => cache;
for (let n = 0; n < 2000; n++) cache.set(n, new Order());
for (let n = 0; n < 900; n++) { const order = new Order(); setInterval(() => order, 1e6).unref(); }
globalThis.keep = kept;
const orders = () => new Map(Array.from({ length: 500 }, (_, n) => [n, new Order()]));
process.on("exit", function () {}.bind({ plugins: [{ byCustomer: orders() }] }));
setImmediate(() => require("v8").writeHeapSnapshot(process.argv[3]));
"""


def test_a_node_services_cache_timers_and_plugin(dumper, tmp_path):
    (tmp_path / "app.js").write_text(NODE_SERVICE)
    dump = heap.Heap(dumper.node("-", tmp_path / "app.js"))
    assert dump.show("cache").length == 2000
    assert [group.instances for group in dump.why("Order")][:2] == [2000, 900]
    assert dump.analyze().suspects[2].name == "Order in byCustomer"


GENERATOR = """
def read(first):
    last = bytes(5_000_000)
    yield
next(reader := read([]))
print(flush=True), input()
"""


def test_a_generator_shows_its_locals_and_keeps_every_one(dumper, tmp_path):
    (tmp_path / "app.py").write_text(GENERATOR)
    shown = heap.Heap(dumper.python("-", tmp_path / "app.py")).show("__main__.reader")
    assert [field.name for field in shown.fields][:2] == ["first", "last"]
    assert shown.retained_bytes > 5_000_000


SESSIONS = """
SESSIONS = {f"id{n}": {"user": n, "viewed": [str(m) * 50 for m in range(99)]} for n in range(500)}
print(flush=True), input()
"""


def test_the_key_that_every_session_keeps_it_under(dumper, tmp_path):
    (tmp_path / "app.py").write_text(SESSIONS)
    top = heap.Heap(dumper.python("sessions", tmp_path / "app.py")).analyze().suspects[0]
    assert (top.name, top.how) == ("__main__.SESSIONS", "each keeps it under ['viewed']")
