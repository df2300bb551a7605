"""The limits on what the store keeps."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Retention:
    max_bytes: int | None = None
    max_count: int | None = None
    max_age: float | None = None

    def is_exceeded_by(self, count: int, size: int) -> bool:
        too_many = self.max_count is not None and count > self.max_count
        return too_many or (self.max_bytes is not None and size > self.max_bytes)
