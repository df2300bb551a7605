"""Reading what a dump of any format says about its process."""

from ddms_server.heap.arrays import Array
from ddms_server.model.process_facts import ProcessFacts
from protocol import trailer


def facts_in(data: Array) -> ProcessFacts | None:
    """Return the facts at the end of a dump's bytes, or None unless ddms took the dump."""
    return ProcessFacts.from_text(trailer.text_in(data.data))
