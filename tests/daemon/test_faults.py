"""A fault in our own code costs one request, never the daemon."""

import pytest
import trio

from ddms_server.model.values import DumpOptions
from ddms_server.runtimes.base import Runtime
from ddms_server.service.core import Service
from ddms_server.service.settings import Settings
from ddms_server.service.telemetry.journal import Journal
from ddms_server.store.store import Store
from ddms_server.timeline.recorder import Recorder
from ddms_server.timeline.region import Region


class Faulty(Runtime):
    heap = collect = close = None

    async def dump(self, request, task_status):
        async def pieces():
            yield b"some"
            raise ZeroDivisionError

        if not request.options.gc:
            raise ZeroDivisionError
        dump = await self.begin_dump(request, "test", 100, gc=True)
        task_status.started(dump.transfer)
        await dump.fill_from(pieces())


async def test_a_fault_before_and_during_a_dump(data_dir, cleanup, caplog):
    store = Store(data_dir)
    cleanup.callback(store.close)
    journal = Journal(Recorder(Region.in_memory(0), "ring"))
    async with trio.open_nursery() as nursery:
        service = Service(Settings(data_dir=data_dir), store, journal, nursery, nursery, "", None)
        Faulty(service._host, "nowhere").identify(name="faulty")
        with pytest.raises(ZeroDivisionError):
            await service.requests.dump("faulty", DumpOptions(gc=False))
        begun = await service.requests.dump("faulty", DumpOptions())
        dump = await service.stored.get(begun.dump.id, wait=30)
        while service.dumps_under_way:
            await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
    assert (dump.state, dump.received_bytes) == ("partial", 4)
    assert "internal error in a dump" in caplog.text
