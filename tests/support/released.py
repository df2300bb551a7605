"""The data folder that release 0.1.0 wrote, from simulated VMs."""

import gzip
import json
import shutil
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "compatibility" / "0.1.0"
DUMPS = json.loads((FOLDER / "dumps.json").read_text())


def copy_folder(to):
    """Gives the dumps as that release listed them, with bare file names for paths."""
    shutil.copytree(FOLDER / "data", to)
    packed = to / "timeline.ring.gz"
    (to / "timeline.ring").write_bytes(gzip.decompress(packed.read_bytes()))
    packed.unlink()
    return DUMPS


def as_released(dumps):
    """Without the keys that came later."""
    named = (dump | {"path": dump["path"] and Path(dump["path"]).name} for dump in dumps)
    return [{key: dump[key] for key in DUMPS[0]} for dump in named]
