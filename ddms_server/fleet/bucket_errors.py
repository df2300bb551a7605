"""The library's errors in our words.

What it or a server says is never quoted, since that may hold a key or a signature.
"""

import re

from botocore import exceptions
from urllib3.exceptions import HTTPError
from urllib3.exceptions import TimeoutError as ReadTimedOut

from ddms_server.model.errors import ArchiveFailed

LIBRARY_ERRORS = (exceptions.BotoCoreError, exceptions.ClientError, HTTPError, ValueError, KeyError)

_KEYS = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
_REFUSALS = {
    "InvalidAccessKeyId": f"the access key is not known there; {_KEYS}",
    "SignatureDoesNotMatch": f"the secret key is wrong; {_KEYS}",
    "ExpiredToken": "the keys have expired; renew AWS_SESSION_TOKEN",
    "InvalidToken": "the session token is wrong; check AWS_SESSION_TOKEN",
    "AccessDenied": f"access is denied; {_KEYS}, and the bucket's policy",
    "403": f"access is denied; {_KEYS}, and the bucket's policy",
    "NoSuchBucket": "there is no such bucket; make it, or correct --archive",
    "RequestTimeTooSkewed": "this machine's clock is far from the store's; set it",
    "AuthorizationHeaderMalformed": "the region or the keys are wrong; check AWS_DEFAULT_REGION",
    "PermanentRedirect": "the bucket is in another region; set AWS_DEFAULT_REGION",
    "InvalidObjectState": "the object is in cold storage; restore it with your S3 tools",
}
_FAILURES: list[tuple[tuple[type[Exception], ...], str]] = [
    (
        (exceptions.NoCredentialsError, exceptions.PartialCredentialsError),
        "there are no keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    ),
    ((exceptions.ProfileNotFound,), "there is no such profile; check AWS_PROFILE"),
    ((exceptions.SSLError,), "its certificate is not trusted; see AWS_CA_BUNDLE"),
    (
        (exceptions.ReadTimeoutError, exceptions.ConnectTimeoutError, ReadTimedOut),
        "it is too slow, or does not answer; check the store and the network",
    ),
    ((exceptions.ConnectionError,), "it cannot be reached; check AWS_ENDPOINT_URL and the network"),
    (
        (exceptions.ConnectionClosedError, exceptions.ResponseStreamingError, HTTPError),
        "the connection broke; check the store and the network",
    ),
]


class NoSuchObject(ArchiveFailed):
    pass


def translated(error: Exception, doing: str) -> ArchiveFailed:
    """`doing` is such as `read s3://a/b`."""
    if isinstance(error, exceptions.ClientError):
        code = str(error.response.get("Error", {}).get("Code"))
        if code in ("NoSuchKey", "NoSuchUpload", "404"):
            return NoSuchObject(f"cannot {doing}: there is no such object")
        named = code if re.fullmatch(r"([A-Z][a-z]+|X|S3)+|\d{3}", code[:60]) else "an error"
        return ArchiveFailed(f"cannot {doing}: {_REFUSALS.get(code, f'the store says {named}')}")
    if str(error).startswith("Invalid endpoint"):
        return ArchiveFailed(f"cannot {doing}: AWS_ENDPOINT_URL must be such as https://HOST:PORT")
    causes = (cause for kinds, cause in _FAILURES if isinstance(error, kinds))
    unknown = f"{type(error).__name__}; check AWS_ENDPOINT_URL and the other AWS_ variables"
    return ArchiveFailed(f"cannot {doing}: {next(causes, unknown)}")
