"""The dashboard, and the report that needs no daemon: each as one page with all that it needs.

A page's modules are `data:` addresses in its import map, where imports find them by their paths.
So there is no build step, and a busy daemon answers one request in place of forty.
"""

import base64
import html
import json
import posixpath
import re
import secrets
from functools import cache
from pathlib import Path
from typing import Any

from ddms_server.model.lines import without_source

LIST_LENGTH = 25  # of each object's fields, entries and so on: a page of dump/object.js
HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",  # the rest of it is in the page
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}

_FOLDER = Path(__file__).with_name("dashboard")
_POLICY = "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:"
_IMPORT = re.compile(r'(?<= from ")[./]+[\w/-]+\.js(?=";$)', re.MULTILINE)


def dashboard_page() -> str:
    return _page("ddms", "app.js", f"{_POLICY}; connect-src 'self'", None)


def report_page(
    title: str, command: str, analysis: Any, objects: dict[str, Any], growth: Any = None
) -> str:
    """Return the one-file report of a dump. With the `growth` that led to it, it opens with that.

    `objects` has what `show` gives for some ids, and `command` opens the whole dump.
    """
    data: dict[str, Any] = {"title": title, "command": command, "objects": objects}
    data |= {"analysis": without_source(analysis), "growth": growth and without_source(growth)}
    return _page(f"{title} · ddms", "report.js", _POLICY, data)


def _page(title: str, entry: str, policy: str, data: object) -> str:
    nonce = secrets.token_urlsafe()  # which a script passes on to what it imports
    policy += f"; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'"
    data_text = json.dumps(data).replace("<", "\\u003c")
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="{_data_address("image/svg+xml", _text("icon.svg"))}">
<title>{html.escape(title.encode(errors="replace").decode())}</title>
<style nonce="{nonce}">{_text("style.css")}</style>
<script type="application/json" id="data">{data_text}</script>
<script type="importmap" nonce="{nonce}">{_import_map(entry)}</script>
<script type="module" nonce="{nonce}">import "{entry}";</script>
<body><noscript>This page needs JavaScript.</noscript></body>
</html>
"""


@cache
def _import_map(entry: str) -> str:
    """The entry and all that it imports."""
    addresses: dict[str, str] = {}
    wanted = [entry]
    while wanted:
        if (path := wanted.pop()) not in addresses:
            wanted += (_beside(path, each) for each in _IMPORT.findall(_text(path)))
            addresses[path] = _data_address("text/javascript;charset=utf-8", _module(path))
    return json.dumps({"imports": addresses})


def _module(path: str) -> str:
    """With whole paths in its imports, and its own for a debugger."""
    source = _IMPORT.sub(lambda found: _beside(path, found[0]), _text(path))
    return f"{source}//# sourceURL={path}\n"


def _beside(path: str, relative: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), relative))


@cache
def _text(path: str) -> str:
    return (_FOLDER / path).read_text("utf-8")


def _data_address(media_type: str, text: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(text.encode()).decode()}"
