"""The dashboard's files."""

from pathlib import Path

FOLDER = Path(__file__).with_name("dashboard")
POLICY = "default-src 'none'; base-uri 'none'; form-action 'none'"

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}

PATHS = {
    "/" if file.suffix == ".html" else f"/ui/{file.relative_to(FOLDER).as_posix()}": file
    for file in FOLDER.rglob("*")
    if file.suffix in _TYPES
}
HEADERS = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'; "
    + "; ".join(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def file_at(path: str) -> tuple[bytes, str]:
    return PATHS[path].read_bytes(), _TYPES[PATHS[path].suffix]
