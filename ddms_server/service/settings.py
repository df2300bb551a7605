"""What a daemon can be told. This module is light, since the command line shows its defaults."""

from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path

from ddms_server.model.text import Address


@dataclass(frozen=True, kw_only=True)
class Settings:
    data_dir: Path
    listen: Address = Address("127.0.0.1", 8750)  # noqa: RUF009
    allow: tuple[IPv4Network | IPv6Network, ...] = ()
    api: Address = Address("127.0.0.1", 8751)  # noqa: RUF009
    api_host: tuple[str, ...] = ()
    token: str | None = field(default=None, repr=False)
    adb: bool = False
    assume_ddm: bool = False
    max_dump: int = 64 << 30
    max_connections: int = 4096
    stall_timeout: float = 60.0
    stop_timeout: float = 30.0
