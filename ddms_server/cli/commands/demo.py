"""demo: the whole product on a small leaking program."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ddms_server.agent.link import trust
from ddms_server.cli import options
from ddms_server.cli.asking import Asker
from ddms_server.cli.commands.ui import show_dashboard, wait_for_interrupt
from ddms_server.cli.launching.environment import agent_environment, child_as_root
from ddms_server.cli.leak_check.running import CheckPlan, checked
from ddms_server.cli.leak_check.workloads import Command
from ddms_server.cli.options import Where
from ddms_server.cli.render import finding_reports, output
from ddms_server.files import discovery
from ddms_server.model.advice import as_typed, on_linux
from ddms_server.model.errors import DdmsError
from ddms_server.model.text import Threshold
from ddms_server.model.values import Dump
from ddms_server.service.settings import Rule

if TYPE_CHECKING:
    from ddms_server import Client

NAME = "demo-shop"
ROUNDS = 3  # the fewest that give a verdict, and one to watch
START_TIMEOUT = 60  # seconds; a new install has yet to compile the agent
IS_TRACED = sys.platform == "linux"  # with no fork, tracing makes a dump many times slower
BYTES_PER_MARK = 2 << 20
QUERY = "select browser, count(*) n from Visit group by 1 order by -n"


@click.command()
@click.option("--ui", is_flag=True, help="Show it live on the dashboard, until Ctrl-C.")
@options.data_dir
@options.as_json
def demo(data_dir: Path | None, ui: bool, as_json: bool) -> None:
    """Watch a small Python program leak, and find the leak.

    It runs a daemon of its own for a few seconds. Only the dump stays, in the store;
    with --ui, nothing stays.

    \b
      ddms demo
      ddms demo --ui
    """
    from ddms_server.cli.private import private_daemon

    if ui:
        _on_dashboard(as_json)
        return
    tell = output.say if as_json else output.line
    folder = discovery.data_folder(data_dir)
    with private_daemon(folder, take_agents=True) as ddms, ExitStack() as held:
        with _start_shop(ddms.status().listen, NAME, trace_allocations=IS_TRACED) as shop:
            process = ddms.wait_for(NAME, timeout=START_TIMEOUT)
            tell(f"Started a private daemon, and a shop (pid {process.pid}).")
            tell("")
            tell(f"Does it leak?  ddms leaks {NAME} --rounds {ROUNDS} -- ./send-visitors")
            visitors = _Visitors(("./send-visitors",), shop, ddms, tell)
            asker = Asker(Where(folder, url=None), mapping=None, metadata=None, which=1, held=held)
            with checked(CheckPlan(NAME, visitors, most_rounds=ROUNDS), ddms, asker) as answer:
                tell("")
                tell(answer.diff.verdict_text)
        if not answer.diff.holders:
            raise DdmsError("the demo was cut short")
        if not as_json:
            finding_reports.growth(answer.diff.holders[0])
        first, last = answer.kept
        ddms.remove(first)
        tell("")
        tell(f"Its last dump has {output.size(last.received_bytes)}, and was taken as it ran on:")
        tell(f"  {last.path}")
        tell("")
        if as_json:
            output.print_json(last)
        else:
            _investigate(ddms, last)


@dataclass(frozen=True)
class _Visitors(Command):
    """It stands in for a user's command: each run has the shop serve a batch of visitors."""

    shop: "subprocess.Popen[bytes]"
    ddms: "Client"
    tell: Callable[[str], None]

    def do_round(self) -> None:
        assert self.shop.stdin and self.shop.stdout
        self.shop.stdin.write(b"\n")
        if not (visits := self.shop.stdout.readline()):
            raise DdmsError("the demo's program ended early")
        allocated = self.ddms.heap(NAME).allocated_bytes
        bar = "#" * ((allocated or 0) // BYTES_PER_MARK)
        self.tell(f"  {int(visits):>6,} visits  {output.size(allocated):>9}  {bar}")


def _investigate(ddms: "Client", dump: Dump) -> None:
    from ddms_server.heap.results import Analysis

    output.line(f"What holds the memory?  ddms analyze {dump.id}")
    result = Analysis.from_json(ddms.analyze(dump))
    finding_reports.finding(result.suspects[0], result.reachable_bytes)
    output.line(f"What is in it?  ddms sql {dump.id} {as_typed([QUERY])}")
    rows = [row.values() for row in ddms.sql(dump, QUERY)]
    output.table(("BROWSER", ">VISITS"), [(name, f"{count:,}") for name, count in rows])
    output.line("")
    output.line("So nothing trims that list, and most of it is a health check's visits.")
    steps = on_linux(
        "`ddms ps --local`, then `ddms leaks pid:N -- COMMAND`",
        elsewhere="`ddms serve --detach`, `ddms run app.py`, then `ddms leaks app.py -- COMMAND`",
    )
    output.line(f"Try your own program: {steps}.")
    output.line(f"`ddms ui {dump.id}` opens this dump in a browser, and `ddms rm` deletes it.")


def _on_dashboard(as_json: bool) -> None:
    from ddms_server.cli.private import private_daemon

    rules = tuple(
        Rule(name=f"the {size} rule", process=NAME, above=Threshold.parse(size), analyze=True)
        for size in ("20 MiB", "50 MiB")
    )
    with suppress(KeyboardInterrupt), ExitStack() as held:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="ddms-demo-")))
        ddms = held.enter_context(
            private_daemon(
                folder, take_agents=True, sample_every=0.5, rules=rules, is_temporary=True
            )
        )
        for name, habit in ((NAME, "leaky"), ("demo-cache", "tidy")):
            held.enter_context(_start_shop(ddms.status().listen, name, habit))
        show_dashboard(ddms, not as_json, as_json)
        output.say("Two programs run, and one leaks; rules will dump it. Ctrl-C ends the demo.")
        wait_for_interrupt()


def _start_shop(
    to: str | None, name: str, *arguments: str, trace_allocations: bool = False
) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-P", str(Path(__file__).with_name("demo_shop.py")), *arguments]
    environment = agent_environment(
        to=to, name=name, trace_allocations=trace_allocations, **child_as_root(starts_agent=True)
    )
    # No data folder vouches for a private daemon. The shop ends with us, so the port stays ours.
    environment[trust.VARIABLE] = "*"
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command, env=environment, stdin=pipe, stdout=pipe, bufsize=0, start_new_session=True
    )
