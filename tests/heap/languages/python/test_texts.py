"""The texts of dates, decimals and UUIDs, against what Python itself prints."""

import struct

from ddms_server import heap

PROGRAM = """
from datetime import *
from decimal import Decimal
from uuid import UUID
class Stamp(datetime):
    hour = property(lambda self: 1 / 0)
class Key(UUID): pass
WEST = timezone(-timedelta(hours=3, minutes=30))
VALUES = [
    date(2024, 2, 29), time(1, 2, 3, 4), time(23, 59, tzinfo=WEST), WEST, timezone.utc,
    datetime(2024, 2, 29, 1, 2, 3), datetime.max.replace(tzinfo=timezone.utc), Stamp(1, 2, 3, 4),
    timedelta(0), timedelta(-3, 5, 7), Decimal("19.90"), Decimal("-0"), Decimal("1E+400"),
    Decimal("-" + "9876543210" * 7 + ".5"), Decimal("-Infinity"), Decimal("NaN"),
    UUID("fedcba98-7654-3210-8123-456789abcdef"), UUID(int=1),
    *(Key(int=n << 90) for n in range(20)),
]
TOO_LONG = Decimal("7" * 100)
"""


def test_they_are_as_python_prints_them_and_redaction_takes_them_out(daemon, launch, tmp_path):
    launch().do(PROGRAM)
    path = daemon.client.dump(daemon.client.wait_for("app")).path
    dump, variables = heap.Heap(path), {}
    exec(PROGRAM, variables)
    texts = [entry.value.text for entry in dump.show("__main__.VALUES").entries]
    assert texts == list(map(str, variables["VALUES"]))
    assert dump.show("__main__.TOO_LONG").text is None

    redacted = tmp_path / "redacted.hprof"
    heap.export(path, redacted, redact=True)
    for number in (0xFEDC_BA98_7654_3210, 3_723_000_004, variables["VALUES"][0].toordinal()):
        written = struct.pack(">Q", number)
        assert written in path.read_bytes() and written not in redacted.read_bytes()
    assert {each.text for each in heap.Heap(redacted).objects("datetime.datetime")} == {None}
