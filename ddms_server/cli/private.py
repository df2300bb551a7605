"""A daemon inside a command, so that commands work the same when none is running."""

import logging
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ddms_server.client.blocking import POLL
from ddms_server.client.for_commands import CommandClient
from ddms_server.model.errors import ArchiveFailed, BadDump
from ddms_server.model.extras import require_extra
from ddms_server.system.loading import uncollected

with uncollected():
    from anyio.from_thread import start_blocking_portal

    from ddms_server.api.server import serve_api
    from ddms_server.service import daemon
    from ddms_server.service.settings import Settings


@contextmanager
def private_daemon(
    data_dir: Path, *, take_agents: bool = False, **more: Any
) -> Iterator[CommandClient]:
    """`more` is settings. With an archive, the dumps that it stores are uploaded at its end."""
    settings = replace(Settings(data_dir=data_dir, sample_every=0), **more)
    if settings.archive:
        require_extra("fleet", module="botocore", needed_by="--archive")
    logging.basicConfig(format="ddms: %(message)s", level=logging.ERROR)
    logging.getLogger("ddms_server.store").setLevel(logging.WARNING)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a cancelled job tidies up
    with start_blocking_portal("trio") as portal:
        running = portal.wrap_async_context_manager(
            daemon.private(settings, serve_api, take_agents)
        )
        contact = running.__enter__()
        client = CommandClient(url=contact.api, token=contact.token)
        try:
            yield client
            if settings.archive:
                _wait_for_uploads(client)
        except BadDump:  # what an import had read before the damage may still be on its way
            while client.status().receiving:
                time.sleep(POLL)
            raise
        finally:
            running.__exit__(None, None, None)  # the command's errors are not the daemon's


def _wait_for_uploads(client: CommandClient) -> None:
    while (archive := client.status().archive) and archive["waiting"]:
        if archive["error"]:
            raise ArchiveFailed(
                f"{archive['error']}. The dump is stored on this machine, and `ddms dumps` lists "
                f"it; `ddms serve --archive {archive['url']}` will upload it"
            )
        time.sleep(POLL)
