"""A simulated minifier, which writes a script and its source map.

In its input, `orders~e` is a name that is written `orders` and minified to `e`.
"""

import re
import string

DIGITS = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
TOKEN = re.compile(r"""(?P<written>[\w$]+|"[^"]*"|=>|\+\+|\S)(?:~(?P<built>\w+))?""")


def number(value):
    """Return a number in the digits of `mappings`."""
    rest, digits = abs(value) * 2 + (value < 0), ""
    while rest >= 32:
        rest, digits = rest >> 5, digits + DIGITS[32 + rest % 32]
    return digits + DIGITS[rest]


def as_written(marked):
    return re.sub(r"~\w+", "", marked)


def units(text):
    return len(text.encode("utf-16-le")) // 2


def minified(sources):
    """Return the one line of a script and its map, given each source's marked text by its URL."""
    script, names, segments, last = "", [], [], [0] * 5
    for index, marked in enumerate(sources.values()):
        for line, text in enumerate(marked.splitlines()):
            for token in TOKEN.finditer(text.partition("//")[0]):
                built = token["built"] or token["written"]
                script += " " if re.fullmatch(r"\w\w", script[-1:] + built[0]) else ""
                fields = [units(script), index, line, units(as_written(text[: token.start()]))]
                if token["built"]:
                    fields.append(len(names))
                    names.append(token["written"])
                steps = (now - then for now, then in zip(fields, last, strict=False))
                segments.append("".join(map(number, steps)))
                last[: len(fields)] = fields
                script += built
    return script, {
        "version": 3,
        "sources": list(sources),
        "sourcesContent": list(map(as_written, sources.values())),
        "names": names,
        "mappings": ",".join(segments),
    }
