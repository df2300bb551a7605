"""After a test run: collect, and take a dump if the heap is still large.

python dump_if_large.py com.example.app 200
"""

import sys

from ddms_server import Client

name, mebibytes = sys.argv[1], int(sys.argv[2])

with Client() as ddms:
    app = ddms.wait_for(name, timeout=30)
    ddms.gc(app)
    allocated = (ddms.heap(app).allocated_bytes or 0) >> 20
    print(f"{allocated} MiB allocated")
    if allocated > mebibytes:
        print(ddms.dump(app).path)
