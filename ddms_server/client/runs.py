"""The call that `ddms run` makes when its command has ended. It is no part of the public client."""

from ddms_server.client.blocking import Client
from ddms_server.client.transport import PATIENT
from ddms_server.model.values import Dump


def finish_run(client: Client, token: str) -> list[Dump]:
    stored = client._call("POST", f"runs/{token}/finish", timeout=PATIENT)
    return [Dump.from_json(each) for each in stored]
