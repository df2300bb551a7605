"""The addresses of a bucket and of a Dask cluster."""

import re
from dataclasses import dataclass, replace
from typing import Self

from ddms_server.model.errors import InvalidRequest

LONGEST_PREFIX = 700  # S3 allows 1,024 bytes for a whole key

_S3_URL = re.compile(r"s3://(?P<bucket>[\w.-]{3,255})(?:/(?P<key>.*))?", re.ASCII | re.IGNORECASE)
_DASK_ADDRESS = re.compile(r"(?:(?:tcp|tls|wss?)://)?(?:[\w.-]+|\[[\w:.]+\]):(?P<port>\d{1,5})/?")


@dataclass(frozen=True)
class S3Url:
    """An object, or the prefix of some. `key` has no slash at either end."""

    bucket: str
    key: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """Its error does not quote the text, in which a user may have put a key."""
        found = _S3_URL.fullmatch(text.strip())
        key = (found["key"] or "").strip("/") if found else ""
        has_odd_parts = bool(key) and bool({"", ".", ".."} & set(key.split("/")))
        if (
            not found
            or has_odd_parts
            or not key.isprintable()
            or len(key.encode()) > LONGEST_PREFIX
        ):
            raise InvalidRequest(
                "write an archive as s3://BUCKET/PREFIX; its endpoint and keys come from "
                "AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        return cls(found["bucket"], key)

    def __truediv__(self, name: str) -> Self:
        return replace(self, key=f"{self.key}/{name}".lstrip("/"))

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}".rstrip("/")


@dataclass(frozen=True)
class ArchivedFile:
    """A dump in a bucket. `size` and `checksum` are of what its gzip unpacks to."""

    url: S3Url
    size: int
    checksum: str


def parse_dask_address(text: str) -> str:
    found = _DASK_ADDRESS.fullmatch(text.strip().lower())
    if not found or not 0 < int(found["port"]) < 1 << 16:
        raise InvalidRequest(
            f"{text[:100]!r} is not a scheduler's address, such as tcp://dask:8786"
        )
    return found[0].rstrip("/")
