"""mcp: the commands as tools for a coding assistant."""

import click

from ddms_server.cli import asking
from ddms_server.cli.asking import Asker
from ddms_server.model.extras import require_extra

MOST_CHARS = 8000  # about 2,500 tokens, so that a dozen answers leave a model room to think
FEWEST_CHARS = 1000  # which an answer's frame and its first lines need


@click.command()
@click.option(
    "--with-values",
    is_flag=True,
    help="Also return the heap's texts and numbers, which may be secrets.",
)
@click.option(
    "--max-chars",
    type=click.IntRange(FEWEST_CHARS),
    default=MOST_CHARS,
    help=f"The longest answer. [default: {MOST_CHARS}]",
)
@asking.asker
def mcp(asker: Asker, with_values: bool, max_chars: int) -> None:
    """Serve a coding assistant, by the Model Context Protocol on stdio.

    Its tools are ps, dump, leaks, analyze, diff, why, show, threads and sql. They return names,
    sizes, paths and lines, and no texts or values from the heap.

    \b
      ddms mcp
      ddms mcp --with-values --code ./src
    """
    require_extra("mcp", module="mcp", needed_by="`ddms mcp`")
    import trio

    from ddms_server.cli.mcp.server import serve

    trio.run(serve, asker, with_values, max_chars)
