"""Having a question answered: in this process, or by a remote daemon."""

import functools
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import click

from ddms_server.cli import options, sources
from ddms_server.cli.options import Where
from ddms_server.cli.render import output
from ddms_server.cli.sources import Source
from ddms_server.model.advice import as_typed, on_linux
from ddms_server.model.questions import IS_OPEN, WAITS_FOR_CLUSTER, Answer, Job, Question
from ddms_server.system import shortage
from ddms_server.system.loading import uncollected

DUMPS = (
    "DUMP is an id from `ddms dumps`; `latest`; a process's name, for its newest dump; a target "
    f"such as {on_linux('pid:4211', elsewhere='adb:com.example.app')}, to take one; "
    "or a file: HPROF, .heapsnapshot, .rawheap or pprof, plain, compressed or in an archive."
)

_BRIEF = (IS_OPEN, "reading")  # stages that every question has

_mapping = click.option(
    "--mapping",
    metavar="PATH",
    help="An R8 or ProGuard mapping; a source map, or a folder of them.",
)
_code = click.option(
    "--code",
    metavar="PATH",
    multiple=True,
    type=click.Path(exists=True),
    help="A folder or a jar with the program's code, if it is not where the dump says.",
)
_metadata = click.option(
    "--metadata", metavar="FILE", help="Ark's metadata.json, for a raw heap that holds none."
)
which = click.option(
    "--which", type=click.IntRange(1), default=1, help="Of several dumps in one file."
)


@dataclass
class Asker:
    """Where dumps are, and how to read them. Those that it has found are `held`."""

    where: Where
    mapping: str | None
    metadata: str | None
    which: int
    held: ExitStack
    code: tuple[str, ...] = ()

    def find(self, dump: str) -> Source:
        return sources.find(self.where, dump, self.held)

    def ask(
        self, question: Question[Any], *dumps: Source, most_classes: int | None = None
    ) -> Answer:
        """Return the answer. Its `classes` may be cut to `most_classes`, to save time."""
        is_remote = not any(dump.file for dump in dumps)
        # The daemon cannot read our other files.
        if is_remote and not (self.mapping or self.metadata or self.code or self.which != 1):
            with _stages() as show:
                return self.where.daemon().ask(question, *(d.name for d in dumps), progress=show)
        files = [str(dump.local_file(self.where, self.held)) for dump in dumps]
        with working() as show:
            from ddms_server.heap.jobs import Answerer

            return Answerer(show, most_classes).answer(
                Job(question, files, self.mapping, self.metadata, self.which, list(self.code))
            )

    def command(self, name: str, dump: Source, *arguments: str) -> str:
        """Return what to type to ask the same dump something else."""
        words = ["ddms", name, f"./{dump.name}" if dump.name.startswith("-") else dump.name]
        words += arguments
        given: dict[str, object] = {"--mapping": self.mapping, "--metadata": self.metadata}
        given["--which"] = self.which != 1 and self.which
        if dump.stored:
            given |= {"--data-dir": self.where.data_dir, "--url": self.where.url}
            given["--archive"] = "DDMS_ARCHIVE" not in os.environ and self.where.archive
        words += [str(word) for pair in given.items() if pair[1] for word in pair]
        words += [word for path in self.code for word in ("--code", path)]
        return as_typed(words)


def asker(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that say where and how to read, and pass an `Asker` as the first argument."""

    @_mapping
    @_code
    @_metadata
    @options.archive
    @options.where
    @functools.wraps(command)
    def with_asker(
        where: Where,
        mapping: str | None,
        metadata: str | None,
        code: tuple[str, ...],
        which: int = 1,
        **others: Any,
    ) -> None:
        with ExitStack() as held:
            command(Asker(where, mapping, metadata, which, held, code), **others)

    return with_asker


@contextmanager
def working() -> Iterator[Callable[[str], object]]:
    """Prepare this process to read a dump, and give a function that shows the stage of the work."""
    with ExitStack() as held:
        show = held.enter_context(_stages())
        if sys.platform == "win32":  # where a mapped file cannot be deleted
            held.callback(_unmap_dumps)
        held.enter_context(uncollected())
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's would only spin
        shortage.check_room_for_analyser()
        yield show


def _unmap_dumps() -> None:
    """Free the heaps that only their own cycles keep, and so close their files."""
    gc.unfreeze()
    gc.collect()


@contextmanager
def _stages() -> Iterator[Callable[[str], object]]:
    """Give a function that shows a stage on a terminal. A quick answer shows none."""
    with ExitStack() as held:

        @functools.cache
        def spinner() -> Any:
            from rich.console import Console

            return held.enter_context(Console(stderr=True).status("reading"))

        say_once = functools.cache(output.say)

        def show(stage: str) -> None:
            if stage not in _BRIEF and sys.stderr.isatty():
                spinner().update(stage.replace("[", "\\["))  # an IPv6 address is no markup
            elif stage.startswith(WAITS_FOR_CLUSTER):  # which may last for good
                say_once(f"ddms: {stage}")

        yield show
