"""How a healthy process of some runtime uses memory outside its objects."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class SideEffect:
    """A `part` may gain `factor` bytes for each that another, its `cause`, gains, up to `most`."""

    part: str
    cause: str
    factor: float
    most: int


@dataclass(frozen=True, kw_only=True)
class MemoryHabits:
    """What `diff` must allow for in one runtime before it says that a part of the process grows.

    Parts have the names that `model.memory_account` gives them.
    """

    # The parts in which a dump's objects and their native bytes lie, the likeliest first.
    homes: tuple[str, ...]
    # Those whose growth is never judged: the dump shows all that is in them, or it is warm-up.
    unjudged: tuple[str, ...]
    # The least gain of bytes in use that counts. `noise_of` overrides it for noisier parts.
    noise: int
    noise_of: Mapping[str, int] = field(default_factory=dict)
    # The same for bytes that an allocator may merely keep. None if taking a dump adds to those.
    kept_noise: int | None
    # A smaller gain in use, which at every step is worth a longer look. None if it never is.
    faint_gain: int | None = None
    # The most that a dump may leave with the allocators, for each byte of the heap.
    dump_factor: int = 0
    # How many times its noise a gain must be, unless it comes again and again.
    lone_gain_factor: int = 1
    side_effects: tuple[SideEffect, ...] = ()
    # The parts in which garbage may pile up, because the collector takes no account of them.
    unseen_by_collector: tuple[str, ...] = ()
    # By part, or under `kept`, a command that tells more where the usual one does not apply.
    commands: Mapping[str, str] = field(default_factory=dict)
