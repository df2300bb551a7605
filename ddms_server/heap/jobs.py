"""Answering a job. A command and the daemon's workers both do it here."""

from dataclasses import replace

from ddms_server.heap.answers.kept_analysis import KeptAnalysis
from ddms_server.heap.exports.like_with_like import diff
from ddms_server.heap.exports.redacted_copies import RedactedCopies
from ddms_server.heap.heap import Heap
from ddms_server.heap.holders.code_files import code_roots
from ddms_server.heap.index.indexed_dump import IndexedDump, Progress
from ddms_server.heap.results import Histogram, Page
from ddms_server.model import questions, serial
from ddms_server.model.questions import Answer, Job


class Answerer:
    """Answers jobs, and keeps the last dump open for the next question about it.

    With `most_classes`, a histogram or an analysis of objects has only so many rows.
    """

    def __init__(self, progress: Progress, most_classes: int | None = None) -> None:
        self._progress, self._most_classes = progress, most_classes
        self._opened: tuple[object, Heap] | None = None
        self._copies = RedactedCopies()

    def answer(self, job: Job) -> Answer:
        """Return the answer, from the method of `Heap` that has the question's name.

        Some questions need no index, and so no `Heap`. Raises `DdmsError`.
        """
        if job.redact:
            copy = self._copies.path_for(self._unopened(job), job.metadata)
            job = replace(job, files=[str(copy)], metadata=None)
        question, files = job.question, job.files
        if isinstance(question, questions.DiffQuestion):
            change = diff(
                *files, mapping=job.mapping, metadata=job.metadata, code=job.code, **vars(question)
            )
            return Answer(
                change.to_json(), change.runtimes[-1], change.partial, redacted=change.redacted
            )
        if isinstance(question, questions.HistogramQuestion):
            return self._as_answer(self._unopened(job).histogram)
        if isinstance(question, questions.AnalyzeQuestion):
            kept = KeptAnalysis(self._unopened(job), code_roots(job.code), tree=question.tree)
            if analysis := kept.found():
                return self._as_answer(analysis)
        heap = self._heap_for(job)
        self._progress(questions.IS_OPEN)
        if isinstance(question, questions.AnalyzeQuestion):
            return self._as_answer(heap._analysis(tree=question.tree))
        found = getattr(heap, question.name)(**vars(question))
        about_list = vars(found) if isinstance(found, Page) else {}
        return Answer(
            serial.to_json(found), heap.runtime, heap.partial, redacted=heap.redacted, **about_list
        )

    def _as_answer(self, found: Histogram) -> Answer:
        if self._most_classes is not None and not found.is_profile:
            found = replace(found, classes=found.classes[: self._most_classes])
        return Answer(found.to_json(), found.runtime, found.partial, redacted=found.redacted)

    def _unopened(self, job: Job) -> IndexedDump:
        return IndexedDump(job.files[0], job.mapping, job.metadata, job.which, self._progress)

    def _heap_for(self, job: Job) -> Heap:
        [file], mapping, metadata, which = job.files, job.mapping, job.metadata, job.which
        key = file, mapping, metadata, which, job.code
        if not self._opened or self._opened[0] != key or self._opened[1]._is_outdated():
            self._opened = None  # so that its files go before the next are mapped
            heap = Heap(
                file,
                mapping=mapping,
                metadata=metadata,
                which=which,
                code=job.code,
                progress=self._progress,
            )
            self._opened = key, heap
        return self._opened[1]
