"""The optional parts of an installation."""

from importlib.util import find_spec

from ddms_server.model.errors import NotSupported


def require_extra(extra: str, *, module: str, needed_by: str) -> None:
    """Raise `NotSupported`, saying how to install the extra, unless its `module` is there."""
    if not find_spec(module):
        raise NotSupported(
            f"{needed_by} needs the `{extra}` extra; install ddms-server with it, "
            f"as in: pip install '.[{extra}]', or pip install 'ddms-server[{extra}] @ ITS_URL'"
        )
