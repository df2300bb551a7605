from contextlib import closing

import pytest

from tests.support.adb import AdbServer
from tests.support.device import Device


@pytest.fixture(autouse=True)
def no_adb_yet(tmp_path, cleanup, monkeypatch):
    """Everything that a test starts looks for adb on a private port."""
    server = cleanup.enter_context(closing(AdbServer(tmp_path)))
    server.stand_in_for_the_default(monkeypatch)
    return server


@pytest.fixture
def adb(no_adb_yet):
    return no_adb_yet.start()


@pytest.fixture
def plug_in(adb, cleanup):
    def make(api, state="device"):
        device = cleanup.enter_context(closing(Device(api, authorized=state == "device")))
        adb.plug_in(device, state)
        return device

    return make
