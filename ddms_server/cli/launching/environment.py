"""The variables that make a command's Python programs start the agent."""

import os
import sys

from ddms_server.agent.launching import inheritance


def child_as_root(*, starts_agent: bool) -> dict[str, object]:
    """Return the settings that make our child the root. `starts_agent` if it is sure to."""
    if sys.platform == "win32" and starts_agent:
        # A virtual environment's python.exe only launches the real one, and so does a script's.
        return {"root": "first"}
    return {"supervisor": os.getpid()}


def agent_environment(**settings: object) -> dict[str, str]:
    """Ours, with what makes Python start the agent. See `agent.launched` for the settings."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(inheritance.PREFIX)}
    given = {name: str(value) for name, value in settings.items() if value}
    path = kept.get("PYTHONPATH")
    if path is not None and path.partition(os.pathsep)[0] == inheritance.BOOT:  # an outer run's
        path = path.partition(os.pathsep)[2] or None
    return kept | inheritance.variables(given, path)
