"""A live process's figures, as text."""

from ddms_server.cli.render import output
from ddms_server.model.memory_account import MemoryPart
from ddms_server.model.values import HeapFigures


def show(figures: HeapFigures) -> None:
    """Print the heap's figures, and then the process's memory and its parts."""
    allocated = output.size(figures.allocated_bytes)
    if figures.max_bytes and figures.allocated_bytes is not None:
        allocated += f" ({figures.allocated_bytes / figures.max_bytes:.0%} of the limit)"
    output.pairs(
        [
            ("allocated", allocated),
            ("size", output.size(figures.size_bytes)),
            ("limit", output.size(figures.max_bytes)),
            ("objects", None if figures.objects is None else f"{figures.objects:,}"),
            ("process", output.size(figures.process_bytes)),
        ]
    )
    for part in figures.parts or []:
        output.line(_part_line(part))
    if figures.cgroup_bytes is not None and (limit := figures.process_limit_bytes):
        share = f"{figures.cgroup_bytes / limit:.0%} of its limit of {output.size(limit)}"
        output.pairs([("cgroup", f"{output.size(figures.cgroup_bytes)} ({share})")])


def _part_line(part: MemoryPart) -> str:
    unused = f", of which {output.size(part.unused_bytes)} is unused" if part.unused_bytes else ""
    return f"  {part.name:<9}{output.size(part.bytes):>10}{unused}"
