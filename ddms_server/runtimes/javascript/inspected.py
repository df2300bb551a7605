"""A program that is reached at its own DevTools endpoint."""

from contextlib import suppress
from functools import partial
from pathlib import PureWindowsPath

import trio

from ddms_server.link import inspector
from ddms_server.link.devtools import DevTools
from ddms_server.link.inspector import Inspectable, WebSocketLink
from ddms_server.local.accounting.survey import Survey
from ddms_server.local.process import LocalProcess
from ddms_server.local.sockets import process_at_other_end
from ddms_server.model.errors import Disconnected, InvalidRequest, NotFound
from ddms_server.model.probes import Probe
from ddms_server.model.sightings import Sightings
from ddms_server.model.targets import LONGEST_NAME, MOST_NAMED, InspectTarget
from ddms_server.model.text import Address
from ddms_server.model.values import HeapFigures
from ddms_server.runtimes.held import HeldRuntime
from ddms_server.runtimes.javascript.heaps import size_from
from ddms_server.runtimes.javascript.session import JavaScriptSession
from ddms_server.runtimes.runtime import Host, RequestedDump
from ddms_server.runtimes.watch import Watch
from ddms_server.store.intake import Transfer


class InspectedRuntime(HeldRuntime):
    """Whatever listens at a DevTools endpoint. The endpoint is its owner's, and stays open."""

    counts_garbage = True

    def __init__(self, host: Host, target: InspectTarget) -> None:
        super().__init__(host, str(target))
        self._target = target
        self._link: DevTools | None = None

    async def open(self) -> None:
        dial = partial(self.host.neighbours.dial, self._target.address)
        pages = await inspector.list_pages(dial)
        page = Inspectable("", "", "", "", "/") if pages is None else _choose(pages, self._target)
        try:
            self._link = await WebSocketLink.open(dial, page.path)
            self._session = await JavaScriptSession.open(self, self._link)
        except Disconnected as error:
            raise Disconnected(f"{self._target}: {error}") from None
        if node := self._session.about_node:
            name = PureWindowsPath(str(node.get("script") or "node")).name  # both kinds of slash
            vm = f"Node {node.get('version')}"
            self.has_account = True
            self.identify(name=name, runtime="node", vm=vm, pid=size_from(node.get("pid")))
        else:
            self.identify(name=page.title or str(self._target.address), vm="DevTools")

    async def hold(self) -> str:
        return await self._session.serve()

    async def release(self) -> None:
        if self._link:
            self._link.close("it was let go")

    async def heap(self) -> HeapFigures:
        return await self._session.heap()

    async def ping(self) -> bool:
        await self._session.ping()
        return True

    async def sample(self) -> None:
        await self._session.sample()

    async def refine(self, survey: Survey) -> None:
        await self._session.refine(survey)

    async def survey_from_inside(self) -> Survey | None:
        return await self._session.parts.survey_from_inside()

    def local_process(self) -> LocalProcess:
        with suppress(OSError):  # it has hung up
            peer = Address(*self._session.link.stream.socket.getpeername()[:2])
            if process := process_at_other_end(self.identity.pid, str(peer)):
                return process
        return super().local_process()

    async def collect(self) -> None:
        await self._session.collect()

    async def watch_holders(self, probes: list[Probe], watch: Watch) -> list[Sightings]:
        return await self._session.watch_holders(probes, watch)

    async def dump(self, request: RequestedDump, task_status: trio.TaskStatus[Transfer]) -> None:
        await self._session.dump(request, task_status)


def _choose(pages: list[Inspectable], target: InspectTarget) -> Inspectable:
    if wanted := target.page:
        found = [page for page in pages if page.id == wanted]
        found = found or [page for page in pages if wanted in page.title or wanted in page.url]
    else:
        found = [page for page in pages if page.type in ("node", "page")] or pages
    if len(found) == 1:
        return found[0]
    listed = [f"{page.id} ({page.title[:LONGEST_NAME]})" for page in (found or pages)[:MOST_NAMED]]
    if not found:
        raise NotFound(f"{target} matches no page; open now: {', '.join(listed) or 'none'}")
    raise InvalidRequest(
        f"{target} has several pages; add /ID or /PART_OF_TITLE for one of {', '.join(listed)}"
    )
