"""XXH3-128: it keeps up with the wire, and `xxh128sum` checks it."""

import xxhash


class Checksum:
    def __init__(self) -> None:
        self._hash = xxhash.xxh3_128()
        self.update = self._hash.update

    def __str__(self) -> str:
        return f"xxh128:{self._hash.hexdigest()}"
