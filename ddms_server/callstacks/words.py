"""A peak in words."""

from ddms_server.model.text import format_size
from protocol.pprof import Peak


def peak_words(peak: Peak) -> str:
    error = f", give or take {format_size(peak.error_bytes)}" if peak.error_bytes else ""
    return f"{format_size(peak.bytes)}{error}"
