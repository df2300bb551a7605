"""What a daemon can be told. This module is light, since the command line shows its defaults."""

from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_address
from pathlib import Path
from typing import Literal

from ddms_server.model.errors import InvalidRequest
from ddms_server.model.fleet import S3Url
from ddms_server.model.targets import PidTarget, Target, is_pid
from ddms_server.model.text import Address, Threshold
from ddms_server.model.values import Dump, DumpOptions
from ddms_server.store.retention import Retention

SAMPLE_EVERY = 2.0
ANDROID_SAMPLE_EVERY = 15.0  # a sample stops the app's threads, or makes it collect
MAX_DUMPS = 5
SHORTEST_TOKEN = 16


@dataclass(frozen=True, kw_only=True)
class Rule:
    """When to dump a process unasked, and what to do with the dump. It has one trigger."""

    name: str
    process: str | None = None
    above: Threshold | None = None
    growth: int | None = None
    over: float = 600.0
    measure: Literal["heap", "process"] = "heap"  # what `above` and `growth` are about
    every: float | None = None
    cooldown: float = 0.0
    max_dumps: int | None = None
    redact: bool = False
    analyze: bool = False
    compress: bool = False
    command: tuple[str, ...] = ()
    command_timeout: float = 300.0
    labels: dict[str, str] = field(default_factory=dict)

    def options(self, reason: str) -> DumpOptions:
        return DumpOptions(rule=self.name, reason=reason, labels=self.labels, redact=self.redact)

    @property
    def pid(self) -> PidTarget | None:
        """A rule whose `process` is pid:N attaches to that process."""
        prefix, _, number = (self.process or "").partition(":")
        return PidTarget(int(number)) if prefix == "pid" and is_pid(number) else None


@dataclass(frozen=True, kw_only=True)
class Viewing:
    """For a daemon that only serves `ddms ui`: files outside the store, and how to read them."""

    files: tuple[Dump, ...] = ()
    mapping: str | None = None
    metadata: str | None = None


@dataclass(frozen=True, kw_only=True)
class Settings:
    data_dir: Path
    listen: Address = Address("127.0.0.1", 8750)  # noqa: RUF009
    allow: tuple[IPv4Network | IPv6Network, ...] = ()
    allow_user: tuple[int, ...] = ()
    api: Address = Address("127.0.0.1", 8751)  # noqa: RUF009
    api_host: tuple[str, ...] = ()
    token: str | None = field(default=None, repr=False)
    read_token: str | None = field(default=None, repr=False)
    archive: S3Url | None = None
    dask: str | None = None
    host_name: str | None = None  # None is the machine's own
    labels: dict[str, str] = field(default_factory=dict)
    redact: bool = False
    adb: bool = False
    attach: tuple[Target, ...] = ()
    assume_ddm: bool = False
    watch: tuple[Path, ...] = ()  # with links resolved
    watch_remove: bool = False
    max_dump: int = 64 << 30
    max_connections: int = 4096
    max_frozen: int = 2
    analysis_memory: int | None = None  # None is half of what is free
    stall_timeout: float = 60.0
    stop_timeout: float = 30.0
    sample_every: float | None = None  # None is each runtime's own pace, and 0 is never
    timeline_size: int = 16 << 20
    timeline_mode: Literal["ring", "startup"] = "ring"
    log_file: Path | None = None
    log_format: Literal["text", "json"] = "text"
    rules: tuple[Rule, ...] = ()
    retention: Retention | None = None
    viewing: Viewing = Viewing()
    is_private: bool = False  # it lasts for one command
    is_temporary: bool = False  # its data folder is deleted if it is killed

    def refuse_if_open_to_all(self, host: str) -> None:
        """`host` is the IP address that `listen` stands for."""
        if not self.allow and not ip_address(host).is_loopback:
            raise InvalidRequest(
                f"anyone who reaches {self.listen} could fill this disk, since JDWP has no "
                "authentication; name the networks to let in, as in --allow 10.1.0.0/16"
            )
