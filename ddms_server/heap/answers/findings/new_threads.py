"""How many threads and pools a holder has gained, if it is a group of threads."""

from dataclasses import replace

from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.thread_names import THREAD_KINDS
from ddms_server.heap.results import HolderGrowth
from ddms_server.model.thread_census import ThreadCensus


def new_threads(holder: HolderGrowth, *, first: Owners, last: Owners) -> ThreadCensus | None:
    """Return the threads and pools that the holder has gained; None if it has gained no threads."""
    if not holder.holder or holder.holder.variable.kind not in THREAD_KINDS:
        return None
    now = _census(last, holder.id)
    before = _census(first, holder.earlier_id) or ThreadCensus(0)
    if not now or now.threads <= before.threads:
        return None
    new_pools = max(now.pools - before.pools, 0)
    return replace(now, threads=now.threads - before.threads, pools=new_pools)


def _census(dump: Owners, thread_id: str | None) -> ThreadCensus | None:
    """Return the census of the threads that are like the one with this id."""
    node = dump.objects.node_of(int(thread_id, 16)) if thread_id else None
    return None if node is None else dump.words.census(dump.routes.route_of(node))
