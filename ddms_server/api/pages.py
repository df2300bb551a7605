"""The dashboard's files, and the report as one page that needs no daemon."""

import base64
import hashlib
import html
import json
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).with_name("dashboard")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_REPORT_SCRIPTS = ("dom.js", "table.js", "treemap.js", "report.js")
_POLICY = "default-src 'none'; base-uri 'none'; form-action 'none'"

PATHS = {
    "/" if file.suffix == ".html" else f"/ui/{file.name}": file
    for file in _FOLDER.iterdir()
    if file.suffix in _TYPES
}
HEADERS = {
    "Content-Security-Policy": f"{_POLICY}; frame-ancestors 'none'; "
    + "; ".join(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def file_at(path: str) -> tuple[bytes, str]:
    return PATHS[path].read_bytes(), _TYPES[PATHS[path].suffix]


def report_page(title: str, report: dict[str, Any]) -> str:
    style = _text("style.css")
    script = "".join(map(_text, _REPORT_SCRIPTS)) + "showStandaloneReport();\n"
    data = json.dumps({"title": title, "report": report}).replace("<", "\\u003c")
    policy = f"{_POLICY}; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:"
    shown = html.escape(title.encode(errors="replace").decode())
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{shown} · ddms</title>
<style>{style}</style>
<main></main>
<script type="application/json" id="data">{data}</script>
<script>{script}</script>
</html>
"""


def _text(name: str) -> str:
    return (_FOLDER / name).read_text("utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
