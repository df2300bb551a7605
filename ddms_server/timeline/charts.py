"""The timeline boiled down to what a chart can show."""

from typing import Any

from ddms_server.timeline.layout import UNKNOWN, Event, Kind

POINTS = 240
MOST_PROCESSES = 5000
MOST_MARKS = 100


class Charts:
    """For each process, the highest sample in each of `POINTS` slices of time, and its marks.

    Times are milliseconds since 1970. The processes seen longest ago make room for later ones.
    """

    def __init__(self, since: int, until: int) -> None:
        self._slice = max((until - since) // 1000 // POINTS, 1)
        self._charts: dict[str, dict[str, Any]] = {}

    def add(self, event: Event) -> None:
        time = event.time // 1000
        chart = self._charts.pop(event.subject.id, None) or {"samples": [], "marks": []}
        self._charts[event.subject.id] = chart
        chart["subject"] = event.subject
        if len(self._charts) > MOST_PROCESSES:
            del self._charts[next(iter(self._charts))]
        if event.kind == Kind.SAMPLE:
            self._add_sample(chart["samples"], time, event.figures)
        elif event.kind == Kind.DISCONNECTED:
            chart["ended"] = {"time": time, "reason": event.texts[0]}
        elif event.kind == Kind.COLLECTION:
            chart["marks"] = [*chart["marks"][1 - MOST_MARKS :], time]

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {
                **chart["subject"]._asdict(),
                "samples": chart["samples"],
                "collections": chart["marks"],
                "ended": chart.get("ended"),
            }
            for chart in self._charts.values()
        ]

    def _add_sample(self, samples: list[list[Any]], time: int, figures: tuple[int, ...]) -> None:
        if figures[2] == UNKNOWN:
            return
        sample = [time, *(None if figure == UNKNOWN else figure for figure in figures)]
        if not samples or samples[-1][0] // self._slice != time // self._slice:
            samples.append(sample)
        elif figures[2] >= samples[-1][3]:
            samples[-1] = sample
