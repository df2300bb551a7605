"""Every command, by the module that has it. A module is loaded only when its command is used."""

import keyword
from collections.abc import Iterator, Mapping
from importlib import import_module

import click

from ddms_server.model.advice import with_usable_examples

# As `ddms --help` lists them: MODULE.COMMAND.
SECTIONS = {
    "Finding a leak": ["demo.demo", "leaks.leaks", "mcp.mcp"],
    "Running a program": ["run.run", "native.native"],
    "The daemon": ["serve.serve", "daemon.status", "daemon.stop", "ui.ui", "watching.timeline"],
    "Processes": [
        "processes.ps",
        "processes.attach",
        "processes.detach",
        "processes.heap",
        "processes.gc",
        "native.reset",
        "processes.dump",
    ],
    "Stored dumps": [
        "dumps.dumps",
        "dumps.get",
        "dumps.rm",
        "dumps.verify",
        "dumps.import",
        "send.send",
    ],
    "Answers": [
        "answers.analyze",
        "answers.why",
        "objects.objects",
        "objects.show",
        "objects.threads",
        "objects.sql",
        "answers.diff",
        "trend.trend",
        "answers.histogram",
        "answers.export",
    ],
    "Your shell": ["completion.completion"],
}


class Commands(Mapping[str, click.Command]):
    """The commands by their names."""

    def __init__(self) -> None:
        places = (place for section in SECTIONS.values() for place in section)
        self._places = {place.partition(".")[2]: place for place in places}

    def __getitem__(self, name: str) -> click.Command:
        return load(self._places[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def load(place: str) -> click.Command:
    """Return the command that an entry of `SECTIONS` stands for."""
    module, _, name = place.partition(".")
    function = f"{name}_" if keyword.iskeyword(name) else name
    command: click.Command = getattr(import_module(f"{__name__}.{module}"), function)
    command.help = command.help and with_usable_examples(command.help)
    return command
