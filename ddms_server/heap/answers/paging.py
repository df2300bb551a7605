"""The part of a long list that is asked for."""

from ddms_server.model.errors import InvalidRequest

MOST_ITEMS = 5_000_000  # in one answer


def page_end(total: int, skip: int, top: int | None) -> int:
    """The index after the page. With no `top` it is the rest of the list."""
    if skip < 0 or (top is not None and top < 0):
        raise InvalidRequest("`skip` and `top` cannot be negative")
    end = total if top is None else min(skip + top, total)
    if end - skip > MOST_ITEMS:
        raise InvalidRequest(
            f"the answer would have over {MOST_ITEMS:,} items; take a page with --top and --skip"
        )
    return end
