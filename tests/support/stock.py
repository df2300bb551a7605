"""The program `Stock.java`, and a probe of its holder."""

from pathlib import Path

from ddms_server.client.for_commands import CommandClient
from ddms_server.model.lines import Line
from ddms_server.model.probes import ArrayLengths, Probe

SOURCE = Path(__file__).with_name("Stock.java")


def line_that(comment):
    lines = SOURCE.read_text().splitlines()
    [number] = [at for at, text in enumerate(lines, 1) if text.endswith(f"// {comment}")]
    return number


PROBE = Probe(
    lines=[
        Line("Stock.java", line_that("adds"), "Stock.remember", kind="adds"),
        Line("Stock.java", line_that("removes"), "Stock.expire", kind="removes"),
    ],
    classes=["byte[]"],
    arrays=[ArrayLengths("byte[]", least=500, most=500, telling=[500])],
)


def watched(daemon, target, work, *, seconds=100):
    """Return the lines that the probe saw during the work."""
    client = CommandClient(data_dir=daemon.data_dir)
    [seen] = client.probe(target, [PROBE], seconds=seconds, work=work)
    return seen.lines
