"""`ddms` on a disk that stalls when a test says so, and with little patience for that."""

import shutil
import sys
import time
from pathlib import Path

PATIENCE = 1.0
STEPS = ("statfs", "note", "reserve", "write", "sync")


class SlowDisk:
    """The test's side. `program` takes the place of `ddms`."""

    def __init__(self, folder):
        self._folder = folder
        folder.mkdir()
        self.program = (sys.executable, "-P", __file__, folder)

    def stall(self, step, process="any"):
        """Make one of `STEPS` wait until `recover`. A write may stall for one process alone."""
        (self._folder / f"{step}-{process}").touch()

    def trickle(self):
        """Make each write take a good part of `PATIENCE`, and none all of it."""
        (self._folder / "trickle").touch()

    def is_stalled(self):
        return (self._folder / "stalled").exists()

    def recover(self):
        for file in self._folder.iterdir():
            file.unlink()


def main(folder):
    from ddms_server import cli
    from ddms_server.link import pause, workers
    from ddms_server.runtimes.jvm import exit_delay
    from ddms_server.store import disk, writer

    def wait_at(step, process="any"):
        if (order := folder / f"{step}-{process}").exists():
            (folder / "stalled").touch()
        while order.exists():
            time.sleep(0.02)

    def stalling(step, function):
        return lambda *arguments: wait_at(step) or function(*arguments)

    def write(self, data, write=writer.DumpWriter.write):
        wait_at("write")
        wait_at("write", self.dump.process)
        if (folder / "trickle").exists():
            time.sleep(PATIENCE / 3)
        write(self, data)

    pause.LONGEST_STALL, pause.CHECK_EVERY = PATIENCE, 0.05
    exit_delay.TICKS, exit_delay.RENEW_EVERY = 10, 0.1
    shutil.disk_usage = stalling("statfs", shutil.disk_usage)
    writer.write_note = stalling("note", writer.write_note)
    disk.reserve = stalling("reserve", disk.reserve)
    disk.sync_file = stalling("sync", disk.sync_file)
    writer.DumpWriter.write = write
    workers.WORKERS = 1
    cli.main()


if __name__ == "__main__":
    main(Path(sys.argv.pop(1)))
