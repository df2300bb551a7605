"""Putting a dump into a store without a socket."""

from ddms_server.store.store import Origin
from protocol.hprof import Framing
from tests.support import wire

DUMP = wire.hprof()


def put(store, data=DUMP, *, announced=None, incoming=None):
    incoming = incoming or store.begin(Origin("my app", "hpds", 7), announced or len(data))
    framing = Framing()
    for piece in (data[:100], data[100:]):
        framing.feed(piece)
        incoming.write(piece)
    return store.finish(incoming, framing)
