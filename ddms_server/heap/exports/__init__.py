"""Writing a dump out for other tools, whole or redacted."""

from typing import Literal

from ddms_server.heap.index.indexed_dump import File

Format = Literal["hprof", "android", "heapsnapshot"]


def export(
    file: File,
    to: File,
    *,
    format: Format | None = None,
    redact: bool = False,
    mapping: File | None = None,
    metadata: File | None = None,
    which: int = 1,
) -> Format:
    """Write a dump to `to`, which appears only when it is whole, and return the format.

    Unless given, that is the one in the name of `to`, or else the dump's own. `.gz` compresses it.
    The export of a partial dump is marked, and reads as partial too.
    """
    from ddms_server.heap.exports.files import export_dump  # which loads LLVM

    return export_dump(
        file, to, format=format, redact=redact, mapping=mapping, metadata=metadata, which=which
    ).format
