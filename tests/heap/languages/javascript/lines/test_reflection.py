"""Which scripts could notice the getters of a watch."""

import pytest

from ddms_server.heap.languages.javascript.lines.reflection import reflection_in

COPYING = "Object.defineProperties(e, Object.getOwnPropertyDescriptors(t))"


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("Reflect.ownKeys(cache).length", "ownKeys"),
        ("const { freeze } = Object;", "freeze"),
        ("Object.seal(log)", "seal"),
        ("names = Object.getOwnPropertyNames", "getOwnPropertyNames"),
        ("Object.hasOwn(log, 'push')", "hasOwn"),
        ("console.log('%o', log)", "%o"),
        ("util.inspect(log, true)", "inspect"),
        ("eval(line)", "eval"),
        ("class Log extends Array { close() { Object.freeze(this) } }", "freeze"),
        ("function Color() { if (Object.freeze) Object.freeze(this) }", None),
        ("function ownKeys(object) { return Object.keys(object) }", None),
        (f"i % 2 ? copy(t) : Object.getOwnPropertyDescriptors ? {COPYING} : 0", None),
        (COPYING, "getOwnPropertyDescriptors"),
        ("const STATES = Object.freeze({ open: 1 });", None),
        ("Object.hasOwn(options, 'limit')", None),
        ("Object.keys(log), util.inspect(log), unsealed, evaluate(x)", None),
    ],
)
def test_only_reflection_that_could_show_a_getter_counts(text, word):
    assert reflection_in(text) == word
