"""The span of time in which a runtime watches holders in its program."""

import trio


class Watch:
    """A watch of at most so many `seconds`. `has_begun` is set once the runtime is watching."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.has_begun = trio.Event()
        self._is_over = trio.Event()

    async def wait(self) -> None:
        """Tell the client to begin its work, and wait until it is done or gone, or time is up."""
        self.has_begun.set()
        with trio.move_on_after(self.seconds):
            await self._is_over.wait()

    def end(self) -> None:
        self._is_over.set()
