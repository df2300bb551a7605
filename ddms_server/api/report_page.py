"""The report as one page that needs no daemon.

It has the dashboard's own modules for a dump's pages. Each is a `data:` address in an import map,
where their imports find it by its path.
"""

import base64
import html
import json
import posixpath
import re
import secrets
from typing import Any

from ddms_server.api.pages import FOLDER, POLICY

ENTRY = "report.js"
LIST_LENGTH = 25  # of each object's fields, entries and so on: a page of dump/object.js

_IMPORT = re.compile(r'(?<= from ")[./]+[\w/-]+\.js(?=";$)', re.MULTILINE)


def report_page(title: str, command: str, analysis: Any, objects: dict[str, Any]) -> str:
    """`objects` has what `show` gives for some ids, and `command` opens the whole dump."""
    contents = {"title": title, "command": command, "analysis": analysis, "objects": objects}
    data = json.dumps(contents).replace("<", "\\u003c")
    nonce = secrets.token_urlsafe()
    policy = f"{POLICY}; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:"
    icon = _data_address("image/svg+xml", _text("icon.svg"))
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="{icon}">
<title>{html.escape(title.encode(errors="replace").decode())} · ddms</title>
<style nonce="{nonce}">{_text("style.css")}</style>
<script type="application/json" id="data">{data}</script>
<script type="importmap" nonce="{nonce}">{json.dumps({"imports": _modules()})}</script>
<script type="module" nonce="{nonce}">import "{ENTRY}";</script>
<body><noscript>This report needs JavaScript.</noscript></body>
</html>
"""


def _modules() -> dict[str, str]:
    """The entry and all that it imports."""
    addresses: dict[str, str] = {}
    wanted = [ENTRY]
    while wanted:
        if (path := wanted.pop()) not in addresses:
            source = _with_full_paths(path)
            wanted += (_beside(path, each) for each in _IMPORT.findall(_text(path)))
            addresses[path] = _data_address("text/javascript;charset=utf-8", source)
    return addresses


def _with_full_paths(path: str) -> str:
    return _IMPORT.sub(lambda found: _beside(path, found[0]), _text(path))


def _beside(path: str, relative: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), relative))


def _text(path: str) -> str:
    return (FOLDER / path).read_text("utf-8")


def _data_address(media_type: str, text: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(text.encode()).decode()}"
