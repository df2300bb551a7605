"""For tests of the dashboard."""

from tests.support.art import Art

MARKUP = "</script><img src=x onerror=alert(1)>&amp;"
COMPILING = 150_000  # milliseconds: the first report compiles the analyser


def shop_heap(path, orders, time_ms=0):
    """Its holder's class and field are named with markup, and so is a long, copied string."""
    art = Art()
    art.define("java.lang.String", value="L")
    art.define(MARKUP, **{"<b>items</b>": "L", "notes": "L"})
    art.define("shop.Order", payload="L", number="J")
    payloads = [art.bytes(number.to_bytes(2) * 500) for number in range(orders)]
    items = art.array(*(art.new("shop.Order", payload=p, number=2**62 + 1) for p in payloads))
    texts = (art.bytes((MARKUP * 5).encode()) for _ in range(2))
    notes = art.array(*(art.new("java.lang.String", value=text) for text in texts))
    art.root(art.new(MARKUP, **{"<b>items</b>": items, "notes": notes}))
    return art.save(path, time_ms)


def region(page, title):
    return page.get_by_role("region", name=title, exact=True)


def rows(page, title):
    return region(page, title).locator("tbody tr")


def figure(page, label):
    return page.locator(f".figures dt:text-matches('^{label}') + dd")


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
