"""The variables that make a command's Python, JVM and Node programs do their part."""

import json
import os
import stat
from pathlib import Path

from ddms_server.agent import inheritance
from ddms_server.model.errors import DdmsError

_PRELOAD = Path(inheritance.BOOT).with_name("node") / "preload.cjs"


def agent_environment(**settings: object) -> dict[str, str]:
    """Ours, with what makes Python start the agent. See `agent.launched` for the settings."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(inheritance.PREFIX)}
    given = {name: str(value) for name, value in settings.items() if value}
    path = kept.get("PYTHONPATH")
    if path is not None and path.partition(os.pathsep)[0] == inheritance.BOOT:  # an outer run's
        path = path.partition(os.pathsep)[2] or None
    return kept | inheritance.variables(given, path)


def java_options(run_folder: Path, dump_at_exit: bool) -> str:
    """For JAVA_TOOL_OPTIONS. The user's own come last, so that they win."""
    options = ["-XX:+HeapDumpOnOutOfMemoryError", f"-XX:HeapDumpPath={run_folder}"]
    if dump_at_exit:
        from ddms_server.cli.launching import exit_agent

        options.append(f"-javaagent:{exit_agent.jar_in(run_folder.parent)}={run_folder}")
    return " ".join(
        [*map(_quoted_for_java, options), os.environ.get("JAVA_TOOL_OPTIONS", "")]
    ).strip()


def node_options(dump_at_exit: bool) -> str:
    """For NODE_OPTIONS. The preload is left out where it might be unreadable, which is fatal."""
    own = os.environ.get("NODE_OPTIONS", "")
    may_change_user = hasattr(os, "geteuid") and os.geteuid() == 0
    if may_change_user and not dump_at_exit and not _is_readable_by_all(_PRELOAD):
        return own
    return f"--require {json.dumps(str(_PRELOAD), ensure_ascii=False)} {own}".strip()


def _quoted_for_java(option: str) -> str:
    if not any(each.isspace() or each in "'\"" for each in option):
        return option
    for quote in "\"'":
        if quote not in option:
            return quote + option + quote
    raise DdmsError("a JVM cannot be given a path with both kinds of quote; use another --data-dir")


def _is_readable_by_all(path: Path) -> bool:
    can_enter = all(folder.stat().st_mode & stat.S_IXOTH for folder in path.parents)
    return can_enter and bool(path.stat().st_mode & stat.S_IROTH)
