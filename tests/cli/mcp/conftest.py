from contextlib import asynccontextmanager

import pytest
from mcp import Client, StdioServerParameters

from tests.support.daemon import DDMS, environment


class Assistant:
    """The SDK's client. `heard` has every text that it has been sent."""

    def __init__(self, client):
        self.client, self.heard = client, []

    async def call(self, tool, *, fails=False, on_progress=None, **arguments):
        async def note(progress, total, message):
            self.heard.append(message)
            if on_progress:
                on_progress(message)

        result = await self.client.call_tool(tool, arguments, progress_callback=note)
        [text] = (block.text for block in result.content)
        assert result.is_error == fails, text
        self.heard.append(text)
        return text

    async def dump(self, target):
        return (await self.call("dump", target=target)).split()[2]


@pytest.fixture
def assistant(data_dir, tmp_path):
    """Starts `ddms mcp` with some options, for an `async with`."""

    @asynccontextmanager
    async def connect(*options):
        variables = environment(data_dir)
        server = StdioServerParameters(command=DDMS, args=["mcp", *options], env=variables)
        async with Client(server) as client:
            yield Assistant(client)

    return connect
