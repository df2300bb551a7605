"""The program `Stock.java`, and a probe of its holder."""

import zlib
from dataclasses import replace
from pathlib import Path

from ddms_server.client.for_commands import CommandClient
from ddms_server.model.lines import Line
from ddms_server.model.probes import ArrayLengths, Bytecode, JvmProbe
from protocol.java_code.classes import ClassFile
from protocol.java_code.instructions import INVOKEINTERFACE, instructions_in

SOURCE = Path(__file__).with_name("Stock.java")


def line_that(comment):
    lines = SOURCE.read_text().splitlines()
    [number] = [at for at, text in enumerate(lines, 1) if text.endswith(f"// {comment}")]
    return number


def probe_of(classes, **changes):
    """Return a probe of `Stock.ITEMS`, as it was compiled into this folder."""
    methods = ClassFile((classes / "Stock.class").read_bytes()).methods

    def call_in(name, kind):
        [code] = [method.body.code for method in methods if method.name == name]
        steps = instructions_in(code).items()
        *_, offset = (at for at, step in steps if step.opcode == INVOKEINTERFACE)
        line = Line("Stock.java", line_that(kind), f"Stock.{name}", kind=kind)
        return Bytecode(line=line, offset=offset, checksum=zlib.crc32(code))

    probe = JvmProbe(
        bytecodes=[call_in("remember", "adds"), call_in("expire", "removes")],
        classes=["byte[]"],
        arrays=[ArrayLengths("byte[]", least=500, most=500, telling=[500])],
    )
    return replace(probe, **changes)


def watched(daemon, target, probe, work, *, seconds=100):
    """Return the lines that the probe saw during the work."""
    client = CommandClient(data_dir=daemon.data_dir)
    [seen] = client.watch_holders(target, [probe], seconds=seconds, work=work)
    return seen.lines
