"""Each of a process's last readings of its parts, for a chart that is zoomed in."""

from array import array

MOST_READINGS = 300  # ten minutes at the default pace, in about 20 KiB


class RecentParts:
    """The size of each part at the latest readings. They are not stored."""

    def __init__(self) -> None:
        self._times = array("q")
        self._sizes: dict[str, array[int]] = {}

    def add(self, time: int, parts: dict[str, int]) -> None:
        for name in parts.keys() - self._sizes.keys():
            self._sizes[name] = array("q", [0] * len(self._times))
        self._times.append(time)
        for name, sizes in self._sizes.items():
            sizes.append(parts.get(name, 0))
        for column in (self._times, *self._sizes.values()):
            del column[:-MOST_READINGS]

    def by_time(self) -> dict[int, dict[str, int]]:
        """Return the size of each part, by the time of the reading."""
        return {
            time: {name: sizes[index] for name, sizes in self._sizes.items()}
            for index, time in enumerate(self._times)
        }
