"""The one error that a peer's bytes can cause."""


class ProtocolError(Exception):
    """The peer sent bytes that the protocol does not allow."""
