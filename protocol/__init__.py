"""Bytes to typed values and back: JDWP, DDM and HPROF framing. Nothing here does I/O."""

from protocol.decoder import Decoder
from protocol.errors import ProtocolError

__all__ = ["Decoder", "ProtocolError"]
