"""A count of threads, and the one place where it becomes words."""

from dataclasses import dataclass

MANY_POOLS = 8  # a program may well keep a few on purpose


@dataclass(frozen=True)
class ThreadCensus:
    """A number of threads, and of the pools that they work for. `pool_class` is the commonest."""

    threads: int
    are_idle: bool = False
    pools: int = 0
    pool_class: str | None = None

    def __str__(self) -> str:
        idle = "idle " if self.are_idle else ""
        threads = f"{self.threads:,} {idle}thread{'s' if self.threads > 1 else ''}"
        if self.pools < 2:
            return threads
        # An idle thread ends as soon as its pool is shut down.
        fault = " that were never shut down" if self.are_idle and self.pools >= MANY_POOLS else ""
        return f"{threads}, in {self.pools:,} pools{fault}"
