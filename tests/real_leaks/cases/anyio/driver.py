"""A backup tool calls an asynchronous checksum routine from blocking code, once for each file.

Each call has a new event loop, which the library keeps, with its first task and that task's result.
"""

import hashlib
import sys

import anyio
from anyio import to_thread

FILES = [(f"photos/{n}.raw", n.to_bytes(4, "big") * 40) for n in range(12_000)]
manifest = {}


def hash_blocks(content):
    blocks = (content[start : start + 4] for start in range(0, len(content), 4))
    return {number: hashlib.sha256(block).digest() for number, block in enumerate(blocks)}


async def checksums_of(content):
    with anyio.fail_after(60):
        return await to_thread.run_sync(hash_blocks, content)


def back_up(files):
    for path, content in files:
        checksums = anyio.run(checksums_of, content)
        manifest[path] = len(checksums)


back_up(FILES[:20])
print("ready", flush=True)
for _ in sys.stdin:
    back_up(FILES[:180])
    print("done", flush=True)
