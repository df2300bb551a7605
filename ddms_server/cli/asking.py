"""Getting ready to read dumps: their files, the compiled code, and a sign of life."""

import gc
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ddms_server.cli import output, shortage
from ddms_server.cli.options import Where
from ddms_server.model.errors import NotFound
from ddms_server.model.files import in_use


@dataclass
class Source:
    file: Path
    title: str
    sequence: int | None = None  # of a stored dump


@contextmanager
def working(where: Where, *dumps: str) -> Iterator[tuple[list[Source], Callable[[str], object]]]:
    """The dumps, and a function that shows the stage of the work on a terminal."""
    with ExitStack() as held:
        sources = [_source(where, dump, held) for dump in dumps]
        show: Callable[[str], object] = lambda stage: None  # noqa: E731
        if sys.stderr.isatty():
            from rich.console import Console

            show = held.enter_context(Console(stderr=True).status("reading")).update
        gc.disable()  # collections while numba loads cost a tenth of a histogram, and free nothing
        held.callback(gc.enable)
        held.callback(gc.freeze)
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's would only spin
        shortage.check_room_for_analyser()
        from ddms_server.heap.compile_notice import on_compile

        say_once = cache(
            lambda: output.say("ddms: compiling the analyser, which is done once for each format")
        )
        held.enter_context(on_compile(say_once))
        yield sources, show


def _source(where: Where, dump: str, held: ExitStack) -> Source:
    if Path(dump).exists() or not re.fullmatch(r"[0-9a-f]{8}", dump):
        return Source(Path(dump), Path(dump).name)
    with where.any_daemon(create=False) as client:
        stored = client.get_dump(dump)
        if stored.state == "receiving" or not stored.path:
            raise NotFound(f"dump {dump} has no file to read: it is {stored.state}")
        if where.url:
            file = client.download(stored, held.enter_context(tempfile.TemporaryDirectory()))
        else:
            file = held.enter_context(in_use(lambda: client.get_dump(dump).path or Path()))
    return Source(file, f"{stored.process}, {output.local_time(stored.time)}", stored.sequence)
