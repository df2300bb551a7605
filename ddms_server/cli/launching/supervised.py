"""A command that runs as our child: what it is given, and what is stored once it has ended."""

import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import NoReturn

from ddms_server.cli.launching import (
    java_options,
    missing_dumps,
    node_options,
    oom_watch,
    run_folder,
)
from ddms_server.cli.launching.command_line import Launch
from ddms_server.cli.launching.mentions import CommandMentions
from ddms_server.cli.launching.missing_dumps import Expectations, MissingDump
from ddms_server.cli.launching.run_folder import Stored
from ddms_server.cli.launching.sightings import Sightings
from ddms_server.cli.launching.survivors import dump_survivors
from ddms_server.cli.render import output
from ddms_server.files import discovery
from ddms_server.files.runs import DROP_BOX_VARIABLE, RunEnding, RunFolder
from ddms_server.model.errors import DdmsError, StorageFailed
from ddms_server.model.values import Dump
from ddms_server.system.supervising.ending import end_like


def run_bare(launch: Launch, variables: dict[str, str]) -> NoReturn:
    """Run a command that has no folder for its dumps, and end as it does."""
    end_like(_run(launch, variables, watched_for=None, meanwhile=nullcontext()).status)


def run(
    launch: Launch, variables: dict[str, str], data_dir: Path, folder: RunFolder, dump_at_exit: bool
) -> NoReturn:
    """Run a command, store its dumps, and end as it did; or with 1 if one at exit is missing."""
    mentions = CommandMentions(launch.executable, launch.words)
    added, gaps = _runtime_variables(mentions, folder, dump_at_exit)
    words = java_options.with_oom_flags(launch, folder.path)
    is_seen_to = words != launch.words
    if sys.platform == "linux" and not is_seen_to and mentions.may_run_java:
        oom_watch.get_ready()
    seen = Sightings(folder)
    measuring = seen.watching() if dump_at_exit else nullcontext()
    ending = _run(launch._replace(words=words), variables | added, folder, meanwhile=measuring)
    with suppress(StorageFailed):
        folder.note_ending(ending)
    if not dump_at_exit:
        _store_dumps(data_dir, folder, awaits_uploads=False)
        end_like(ending.status)
    missing_dumps.wait_for_writers(folder)
    survivors = dump_survivors(folder, seen.census)
    folder.use_spare_dumps()
    expected = missing_dumps.expectations(folder, launch, ending.pid, gaps, seen, survivors)
    stored = _store_dumps(data_dir, folder, awaits_uploads=True)
    missing = expected.unmet_by(stored.dumps, has_leftovers=bool(folder.dumps()))
    _report_missing(data_dir, expected, missing, stored.dumps)
    is_whole = all(dump.state == "complete" for dump in stored.dumps)
    # The archive lists no missing dump, so a gate on another machine might not learn of it.
    lacks_one = any(each.fails_run or stored.has_archive for each in missing)
    has_failed = stored.upload_failure or not is_whole or lacks_one
    end_like(ending.status or int(bool(has_failed)))


def _report_missing(
    data_dir: Path, expected: Expectations, missing: list[MissingDump], dumps: list[Dump]
) -> None:
    has_dump = any(dump.state == "complete" for dump in dumps)
    what = "a dump at exit is missing" if has_dump else "no dump was stored at exit"
    for each in missing:
        output.say_if_possible(f"ddms: {what}: {each.reason}")
    try:
        missing_dumps.record(data_dir, expected, missing)
    except DdmsError as error:
        output.say_if_possible(f"ddms: {error}")


def _runtime_variables(
    mentions: CommandMentions, folder: RunFolder, dump_at_exit: bool
) -> tuple[dict[str, str], list[str]]:
    """Return the variables for JVMs and Nodes, and the reason for each that is left out."""
    variables, gaps = {}, []
    try:
        variables["NODE_OPTIONS"] = node_options.with_preload(mentions)
    except DdmsError as error:
        gaps.append(f"Node runs without our preload: {error}")
        if not dump_at_exit:  # else it is said at the end
            output.say_if_possible(f"ddms: {gaps[-1]}")
    if not dump_at_exit:
        return variables, gaps
    if box := folder.open_drop_box():
        variables[DROP_BOX_VARIABLE] = str(box)
    try:
        variables["JAVA_TOOL_OPTIONS"] = java_options.with_exit_agent(mentions, folder.path)
    except DdmsError as error:
        if mentions.may_run_java:
            gaps.append(f"Java runs without our agent: {error}")
        else:  # the gate is most likely for other programs
            output.say_if_possible(f"ddms: no JVM will be dumped at exit: {error}")
    return variables, gaps


def _run(
    launch: Launch,
    variables: dict[str, str],
    watched_for: RunFolder | None,
    meanwhile: AbstractContextManager[None],
) -> RunEnding:
    if sys.platform != "linux":
        from ddms_server.system.supervising import portable

        with meanwhile:
            pid, status = portable.run(launch.executable, launch.words, variables)
        return RunEnding(pid=pid, status=status)
    from ddms_server.system.supervising.command import SupervisedCommand

    command = SupervisedCommand(in_its_place=True)
    pid = command.start(launch.executable, launch.words, variables)
    with meanwhile, oom_watch.watching(watched_for, pid) if watched_for else nullcontext():
        status = command.wait()
    command.allow_interrupt()
    return RunEnding(pid=pid, status=status)


def _store_dumps(data_dir: Path, folder: RunFolder, *, awaits_uploads: bool) -> Stored:
    """Store and announce the run's dumps. A failure must not hide the command's exit status."""
    try:
        stored = run_folder.store_dumps(data_dir, folder, awaits_uploads=awaits_uploads)
    except DdmsError as error:
        output.say_if_possible(f"ddms: {error}")
        stored = Stored([])
    for dump in stored.dumps:
        about = f"dump {dump.id} of {dump.process} ({dump.reason})"
        if dump.state == "complete":
            output.say_if_possible(
                f"ddms: {about}: {output.size(dump.received_bytes)}; try `ddms analyze {dump.id}`"
            )
        else:
            output.say_if_possible(f"ddms: {about} is {dump.state}: {dump.error}")
    if stored.upload_failure:
        output.say_if_possible(f"ddms: the archive lacks this run's dumps: {stored.upload_failure}")
    if places := sorted({str(left.path.parent) for left in folder.dumps()}):
        output.say_if_possible(
            f"ddms: dumps are left in {', '.join(places)}, for `ddms import` or a daemon"
        )
    elif not discovery.is_announced(data_dir):  # else the daemon sees to it
        folder.remove_unless_needed()
    return stored
