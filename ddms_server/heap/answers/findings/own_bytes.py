"""The sizes of routes, without what the runtime keeps for its own use."""

from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.languages.registry import language_of


def bytes_without_bookkeeping(owners: Owners) -> Array:
    """Return each route's bytes in the heap and outside it, less compiled code and the like.

    Those grow for as long as a program warms up.
    """
    objects, routes = owners.objects, owners.routes
    bookkeeping = language_of(objects.runtime).bookkeeping(objects)
    bookkeeping_bytes = routes.sum_of(bookkeeping, objects.graph.sizes[bookkeeping])
    sizes: Array = routes.heap_bytes + routes.native_bytes - bookkeeping_bytes
    return sizes
