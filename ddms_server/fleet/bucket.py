"""One S3 bucket, through botocore. Calls block, any thread may make them, and none waits long."""

import logging
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote

import botocore.session
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config

from ddms_server.files.checksum import Checksum
from ddms_server.files.compression import READ_SIZE, Damaged, decompressed
from ddms_server.fleet.bucket_errors import LIBRARY_ERRORS, NoSuchObject, translated
from ddms_server.model.errors import ArchiveFailed
from ddms_server.model.fleet import ArchivedFile, S3Url

_CONFIG = Config(
    connect_timeout=5,
    read_timeout=10,
    retries={"mode": "standard", "total_max_attempts": 2},
    max_pool_connections=32,
    signature_version="s3v4",
    # Many stores refuse the library's own checksums, and dumps have ours.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)

for _library in ("botocore", "urllib3"):  # their lines may quote a request
    logging.getLogger(_library).setLevel(logging.CRITICAL)


class Listed(NamedTuple):
    key: str
    size: int


class Bucket:
    """The endpoint and keys are the library's usual ones. Methods raise `ArchiveFailed`."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._session = botocore.session.get_session()

    def list_page(self, prefix: str, after: str) -> tuple[list[Listed], bool]:
        """The keys that sort next after one, and whether there are more."""
        with self._doing("list", prefix):
            page = self._s3.list_objects_v2(Bucket=self._name, Prefix=prefix, StartAfter=after)
            listed = [Listed(each["Key"], each["Size"]) for each in page.get("Contents", ())]
            return listed, page["IsTruncated"]

    def has(self, key: str) -> bool:
        with suppress(NoSuchObject), self._doing("look for", key):
            self._s3.head_object(Bucket=self._name, Key=key)
            return True
        return False

    def read(self, key: str, most: int) -> bytes:
        """Up to `most` of the object's bytes."""
        with self._doing("read", key):
            if (content := self._read_directly(key, most)) is not None:
                return content
            with closing(self._s3.get_object(Bucket=self._name, Key=key)["Body"]) as body:
                return bytes(body.read(most))

    def unpacked(self, file: ArchivedFile) -> Generator[bytes]:
        """The dump's plain bytes. They can be trusted only if this ends without an error."""
        checksum, size = Checksum(), 0
        with closing(self._pieces(file.url.key)) as packed, suppress(Damaged):
            for piece in decompressed(packed):
                if (size := size + len(piece)) > file.size:
                    break
                checksum.update(piece)
                yield piece
        if (size, str(checksum)) != (file.size, file.checksum):
            raise ArchiveFailed(f"{file.url} is damaged: it does not match its record's checksum")

    def write(self, key: str, content: bytes) -> None:
        with self._doing("write", key):
            self._s3.put_object(Bucket=self._name, Key=key, Body=content)

    def delete(self, key: str) -> None:
        with suppress(NoSuchObject), self._doing("delete", key):
            self._s3.delete_object(Bucket=self._name, Key=key)

    def begin_upload(self, key: str) -> tuple[str, bool]:
        """Its id; and whether the request was repeated, which may have begun a second one."""
        with self._doing("write", key):
            begun = self._s3.create_multipart_upload(Bucket=self._name, Key=key)
            return str(begun["UploadId"]), begun["ResponseMetadata"]["RetryAttempts"] > 0

    def write_part(self, key: str, upload: str, number: int, content: bytearray) -> str:
        """Parts are numbered from 1. Returns the tag that `finish_upload` needs."""
        with self._doing("write", key):
            written = self._s3.upload_part(
                Bucket=self._name, Key=key, UploadId=upload, PartNumber=number, Body=content
            )
            return str(written["ETag"])

    def finish_upload(self, key: str, upload: str, tags: dict[int, str]) -> None:
        parts = [{"PartNumber": number, "ETag": tags[number]} for number in sorted(tags)]
        with self._doing("write", key):
            self._s3.complete_multipart_upload(
                Bucket=self._name, Key=key, UploadId=upload, MultipartUpload={"Parts": parts}
            )

    def abort_uploads(self, prefix: str, begun_before: datetime | None = None) -> None:
        """Delete the parts of unfinished uploads, up to a thousand."""
        with self._doing("clear unfinished uploads to", prefix):
            found = self._s3.list_multipart_uploads(Bucket=self._name, Prefix=prefix)
        for upload in found.get("Uploads", ()):
            with suppress(NoSuchObject), self._doing("clear unfinished uploads to", prefix):
                if begun_before is None or upload["Initiated"] < begun_before:
                    self._s3.abort_multipart_upload(
                        Bucket=self._name, Key=upload["Key"], UploadId=upload["UploadId"]
                    )

    @cached_property
    def _s3(self) -> Any:
        """Not made at the start, since looking for keys can be slow, and can fail."""
        return self._session.create_client("s3", config=_CONFIG)

    @cached_property
    def _base_url(self) -> str:
        signed = self._s3.generate_presigned_url("get_object", {"Bucket": self._name, "Key": "x"})
        return str(signed).partition("?")[0].removesuffix("x")

    def _read_directly(self, key: str, most: int) -> bytes | None:
        """With the library's signer and connections alone. None unless the answer is the object.

        The client's own layers cost twice as much again, which counts when a new daemon reads
        every record. They are left to deal with refusals, redirections and retries.
        """
        request = AWSRequest("GET", self._base_url + quote(key), stream_output=True)
        keys = self._session.get_credentials().get_frozen_credentials()
        S3SigV4Auth(keys, "s3", self._s3.meta.region_name).add_auth(request)
        with suppress(*LIBRARY_ERRORS):
            response = self._s3._endpoint.http_session.send(request.prepare())
            with closing(response.raw) as body:
                return bytes(body.read(most)) if response.status_code == 200 else None
        return None

    def _pieces(self, key: str) -> Generator[bytes]:
        with (
            self._doing("read", key),
            closing(self._s3.get_object(Bucket=self._name, Key=key)["Body"]) as body,
        ):
            yield from body.iter_chunks(READ_SIZE)

    @contextmanager
    def _doing(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except LIBRARY_ERRORS as error:
            raise translated(error, f"{verb} {S3Url(self._name, key)}") from None
