"""A proxy wraps the headers of each request in a case-insensitive mapping.

The C extension never releases the dictionary that it was given.
"""

import sys
import uuid

from multidict import CIMultiDict

BACKENDS = {f"site-{n}.example.org": f"pool-{n % 16}" for n in range(20_000)}


def read_headers(site):
    return {
        "Host": f"site-{site}.example.org",
        "X-Request-Id": str(uuid.uuid4()),
        "Cookie": f"basket={uuid.uuid4().hex * 12}",
    }


def choose_backend(raw_headers):
    headers = CIMultiDict(raw_headers)
    return BACKENDS[headers["host"]]


def batch(count):
    for site in range(count):
        choose_backend(read_headers(site))


batch(200)
print("ready", flush=True)
for _ in sys.stdin:
    batch(8000)
    print("done", flush=True)
