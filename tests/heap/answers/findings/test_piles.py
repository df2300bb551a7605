"""A name begins with the collection that grows, and keeps the variable that leads to it."""

import json

import pytest

from ddms_server import heap
from ddms_server.cli.gates.accepted_leaks import AcceptedLeaks
from ddms_server.heap.holders.words import is_lasting
from ddms_server.heap.languages.javascript.origins import package_of_script
from ddms_server.heap.languages.python.origins import package_of_file
from tests.support.art import Art

LIBRARY = "org.apache.mail.internal"


class Shop(Art):
    """A small JVM heap, in which a class is defined by its first object."""

    def __init__(self):
        super().__init__()
        self.define("java.util.ArrayList", elementData="L", size="I")
        self.define("java.util.HashMap", table="L", size="I")
        self.define("java.lang.ref.Reference", referent="L")
        self.define("java.lang.ref.WeakReference", "java.lang.ref.Reference")
        self.define("shop.Note", "java.lang.ref.WeakReference", data="L")
        self._defined = set()

    def one(self, name, **fields):
        if name not in self._defined:
            self._defined.add(name)
            self.define(name, **dict.fromkeys(fields, "L"))
        return self.new(name, **fields)

    def of_library(self, name, **fields):
        return self.one(f"{LIBRARY}.{name}", **fields)

    def items(self, count, size=200):
        return [self.one("shop.Item", data=self.bytes(bytes(size))) for _ in range(count)]

    def listing(self, items):
        return self.new("java.util.ArrayList", elementData=self.array(*items), size=len(items))

    def pile(self, count):
        return self.listing(self.items(count))

    def mapping(self, key, value):
        text = self.one("java.lang.String", value=self.bytes(key.encode()))
        entry = self.one("java.util.HashMap$Node", key=text, value=value, next=0)
        return self.new("java.util.HashMap", table=self.array(entry), size=1)


@pytest.fixture
def dumps(tmp_path):
    """Return dumps of the statics that a function makes for 100, 200 and 300 things."""

    def made(statics):
        for count in (100, 200, 300):
            shop = Shop()
            shop.define("shop.Shop", statics=statics(shop, count))
            yield shop.save(tmp_path / str(count), time_ms=count)

    return lambda statics: list(made(statics))


def in_a_library(shop, count):
    session = shop.of_library("Session", unsent=shop.pile(count))
    return {"MAIL": shop.of_library("Client", session=session)}


def in_a_helper(shop, count):
    queue = shop.of_library("RetryQueue", items=shop.pile(count))
    return {"MAIL": shop.of_library("Client", bounces=queue)}


def in_two_fields(shop, count):
    return {"MAIL": shop.of_library("Client", sent=shop.pile(count), acks=shop.pile(count // 2))}


def twice_in_a_library(shop, count):
    items = shop.items(count)
    index = shop.of_library("Index", byDate=shop.listing(items))
    return {"MAIL": shop.of_library("Client", sent=shop.listing(items), index=index)}


def in_a_librarys_cache(shop, count):
    return {"CACHE": shop.one("com.google.common.cache.LocalCache", segments=shop.pile(count))}


def in_a_cache_of_a_library(shop, count):
    cache = shop.one("com.google.common.cache.LocalCache", segments=shop.pile(count))
    shop.define(f"{LIBRARY}.Types", statics={"ONE": shop.of_library("Resolver", known=cache)})
    return {}


def in_the_platform(shop, count):
    return {"POOL": shop.one("java.util.concurrent.ThreadPoolExecutor", workQueue=shop.pile(count))}


def twice_in_the_platform(shop, count):
    keys = shop.items(count)
    fields = {"updateKeys": shop.listing(keys), "cancelledKeys": shop.listing(keys)}
    return {"POLLER": shop.one("sun.nio.ch.Selector", **fields)}


def under_a_name(shop, count):
    return {"QUEUES": shop.mapping("billing", shop.pile(count))}


def under_an_address(shop, count):
    return {"QUEUES": shop.mapping("127.0.0.1:50412", shop.pile(count))}


@pytest.mark.parametrize(
    ("statics", "name"),
    [
        (in_a_library, "Session.unsent (org.apache.mail) in Shop.MAIL"),
        (in_a_helper, "RetryQueue.items (org.apache.mail) in Client.bounces in Shop.MAIL"),
        (in_two_fields, "Client.sent (org.apache.mail) and Client.acks in Shop.MAIL"),
        (twice_in_a_library, "Client.sent (org.apache.mail) and Index.byDate in Shop.MAIL"),
        (in_a_librarys_cache, "Shop.CACHE"),
        (in_a_cache_of_a_library, "Item in Resolver.known (org.apache.mail) in Types.ONE"),
        (in_the_platform, "ThreadPoolExecutor.workQueue in Shop.POOL"),
        (twice_in_the_platform, "Selector.updateKeys and Selector.cancelledKeys in Shop.POLLER"),
        (under_a_name, 'Shop.QUEUES["billing"]'),
        (under_an_address, "Shop.QUEUES[*]"),
    ],
)
def test_diff_and_analyze_name_the_collection(dumps, statics, name):
    paths = dumps(statics)
    grown, held = heap.diff(*paths).holders[0], heap.Heap(paths[-1]).analyze().suspects[0]
    assert (grown.name, held.name) == (name, name)
    assert (grown.id, grown.identity, grown.entries_delta) == (held.id, held.identity, 200)
    assert held.class_.endswith("LocalCache" if "cache" in statics.__name__ else "ArrayList")


def test_the_programs_variable_is_still_the_identity_and_a_pattern(dumps, tmp_path):
    plain = dumps(lambda shop, count: {"MAIL": shop.pile(count)})[-1]
    (baseline := tmp_path / "known").write_text(json.dumps(heap.Heap(plain).analyze().to_json()))
    [found, *_] = heap.Heap(dumps(in_a_library)[-1]).analyze().suspects
    assert AcceptedLeaks([], baseline).as_holder(found)
    for pattern in ("Shop.MAIL", "Session.unsent", "Session.unsent in Shop.MAIL", found.name):
        assert AcceptedLeaks([pattern], None).as_holder(found)
    assert not AcceptedLeaks(["org.apache.mail"], None).as_holder(found)


@pytest.mark.parametrize(
    ("earlier", "is_accepted"),
    [
        ("Shop.MAIL", True),
        ('Shop.MAIL.session["eu"] and Shop.OUTBOX', True),
        ("Shop.MAILBOX", False),
        ("Draft.text in Shop.MAIL", False),
    ],
)
def test_a_baseline_that_has_only_names(dumps, tmp_path, earlier, is_accepted):
    report = {"leaks": [], "suspects": [{"name": earlier}]}
    (baseline := tmp_path / "known").write_text(json.dumps(report))
    [found, *_] = heap.Heap(dumps(in_a_library)[-1]).analyze().suspects
    assert AcceptedLeaks([], baseline).as_holder(found) == is_accepted


def test_a_path_shows_a_telling_key(dumps):
    def statics(shop, count):
        logger = shop.of_library("Logger", handlers=shop.pile(count))
        return {"LOGS": shop.of_library("Context", loggers=shop.mapping("billing", logger))}

    [found] = heap.diff(*dumps(statics)).holders
    assert found.name == 'Logger.handlers (org.apache.mail) in Shop.LOGS.loggers["billing"]'
    assert 'Context.loggers -> HashMap["billing"] -> Logger.handlers' in found.short_path


def test_one_large_entry_does_not_hide_the_new_ones(dumps):
    def statics(shop, count):
        return {"SEEN": shop.listing(shop.items(1, size=1 << 20) + shop.items(count))}

    [found] = heap.diff(*dumps(statics)).holders
    assert (found.name, found.entries_delta) == ("Shop.SEEN", 200)


def test_a_fixed_number_of_objects_grow_by_their_field(dumps):
    def statics(shop, count):
        tenants = [shop.one("shop.Tenant", log=shop.pile(count // 100)) for _ in range(50)]
        return {"TENANTS": shop.listing(tenants)}

    [found] = heap.diff(*dumps(statics)).holders
    assert (found.name, found.entries_delta) == ("Tenant.log in Shop.TENANTS", 100)


def test_diff_names_a_second_holder_that_must_let_go_too(dumps):
    def statics(shop, count):
        items = shop.items(count)
        return {"ALL": shop.listing(items), "SORTED": shop.listing(items[::-1])}

    assert heap.diff(*dumps(statics)).holders[0].name == "Shop.ALL and Shop.SORTED"


def test_neighbours_in_a_cleaners_list_do_not_hold_each_other(dumps):
    def statics(shop, count):
        cleanable, chain = "jdk.internal.ref.PhantomCleanable", [0]
        for item in shop.items(2 * count):
            chain.append(shop.one(cleanable, action=item, next=chain[-1]))
        owners = [shop.one("shop.File", cleanable=each) for each in chain[1:]]
        return {"READ": shop.listing(owners[::2]), "WRITTEN": shop.listing(owners[1::2])}

    assert {each.name for each in heap.diff(*dumps(statics)).holders} == {
        "Shop.READ",
        "Shop.WRITTEN",
    }


@pytest.mark.parametrize(("are_weak_keys", "first"), [(True, "Shop.JOBS"), (False, "Shop.NOTES")])
def test_what_keeps_the_keys_comes_before_a_larger_weak_table(dumps, are_weak_keys, first):
    def statics(shop, count):
        jobs = shop.items(count, size=20)
        keys = jobs if are_weak_keys else [0] * count
        notes = [shop.new("shop.Note", referent=key, data=shop.bytes(bytes(900))) for key in keys]
        return {"JOBS": shop.listing(jobs), "NOTES": shop.listing(notes)}

    holders = heap.diff(*dumps(statics)).holders
    assert (holders[0].name, len(holders)) == (first, 2)


def test_keys_that_differ_in_each_run():
    names = ["billing", "shop.audit", "beforeExit", "utf8", "base64", "XMLHttpRequest", "/api/v2"]
    ids = ["17", "conn-7", "[::1]:8080", "26c3baae-aa79", "user1234", "a9f3c", "kQZpLmXTvbRw"]
    assert [key for key in names + ids if is_lasting(f'["{key}"]')] == names


def test_the_package_of_a_file():
    assert package_of_file("/venv/lib/python3.11/site-packages/anyio/_core/tasks.py") == "anyio"
    assert package_of_file(r"C:\venv\Lib\site-packages\six.py") == "six"
    assert package_of_script("/app/node_modules/a/node_modules/debug/src/common.js") == "debug"
    assert package_of_script("file:///app/node_modules/@vue/shared/index.js") == "@vue/shared"
    assert package_of_file("/app/main.py") == package_of_script("/app/main.js") == ""
