"""What programs can rely on, as a list of facts. A later release may only add to it.

To record a release, run this in a checkout of it:

    python -m tests.compatibility.surface > tests/compatibility/VERSION/surface.txt
"""

import dataclasses
import importlib
import inspect
import tempfile
from contextlib import closing
from pathlib import Path

import click
import httpx

from tests.support.art import Art
from tests.support.daemon import Command, Daemon

PACKAGES = ("ddms_server", "ddms_server.agent", "ddms_server.heap", "protocol")
SETTINGS = "ddms_server.service.config"


def commands():
    for name, command in importlib.import_module("ddms_server.cli").main.commands.items():
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        yield from (f"ddms {name}: argument {n}" for n, _ in enumerate(arguments, 1))
        for option in (each for each in command.params if isinstance(each, click.Option)):
            values = getattr(option.type, "choices", ["" if option.is_flag else "VALUE"])
            for flag in (*option.opts, *option.secondary_opts):
                yield from (f"ddms {name} {flag} {value}".strip() for value in values)


def routes():
    for method, path, _ in importlib.import_module("ddms_server.api.routes").ROUTES:
        if not path.startswith("/ui/"):
            yield f"{method} {path}"


def settings():
    config = importlib.import_module(SETTINGS)
    tables = {"": config._TOP, "rule.": config._RULE, "retention.": config._RETENTION}
    yield from (f"setting {table}{key}" for table, keys in tables.items() for key in keys)


def python_names():
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            yield from _describe(f"{package.__name__}.{name}", getattr(package, name))


def _describe(name, thing):
    if inspect.isfunction(thing):
        yield from _parameters(name, thing)
        return
    yield name
    if issubclass(thing, Exception):
        yield f"{name} has the code {getattr(thing, 'code', None)}"
        yield from (f"{name} is a {base.__name__}" for base in thing.__mro__[1:-3])
    if dataclasses.is_dataclass(thing):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(thing))
    for member, value in inspect.getmembers(thing):
        is_public = not member.startswith("_") or member.endswith(("init__", "enter__"))
        if is_public and (inspect.isfunction(value) or inspect.ismethod(value)):
            yield from _parameters(f"{name}.{member}", value)
        elif is_public and isinstance(value, property):
            yield f"{name}.{member}"


def _parameters(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [p.name for p in parameters if p.default is p.empty and p.kind != p.VAR_POSITIONAL]
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    yield f"{'async ' * is_async}{name} requires ({', '.join(required)})"
    for position, each in enumerate(parameters):
        default = "" if each.default is each.empty or callable(each.default) else repr(each.default)
        yield f"{name}({each.name}={default})"
        if each.kind == each.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {each.name} in place {position}"


def json_keys(folder):
    """Of the commands' output, of the routes' answers and of daemon.json; and the metrics."""
    ddms, file = Command(folder / "data"), _leaky_dump(folder / "app.hprof")
    with closing(Daemon(ddms.data_dir)) as daemon:
        daemon.vm()
        stored = ddms.json("import", file)["id"]
        for arguments in (
            ["status"],
            ["ps"],
            ["heap", 4211],
            ["gc", 4211],
            ["dump", 4211],
            ["send", file],
            ["dumps"],
            ["get", stored, "-o", folder / "copy"],
            ["verify"],
            ["histogram", stored],
            ["analyze", stored, "--tree"],
            ["why", stored, "Activity"],
            ["diff", _leaky_dump(folder / "before.hprof", leaks=1), stored],
            ["export", stored, "-o", folder / "exported.hprof"],
            ["timeline", "-o", folder / "trace.json"],
            ["ui"],
        ):
            yield from _keys(f"ddms {arguments[0]} --json", ddms.json(*arguments))
        yield from _keys("daemon.json", daemon.contact)
        with httpx.Client(base_url=daemon.api, headers=daemon.headers, trust_env=False) as http:
            for request in (
                "GET /v1/status",
                "GET /v1/processes",
                "POST /v1/heap?target=4211",
                "POST /v1/dump?target=4211&gc=false&in_process=false&wait=60",
                "GET /v1/dumps",
                "GET /v1/dumps/ID?wait=1",
                "POST /v1/dumps/ID/analyze",
                "POST /v1/dumps/ID/diff?before=ID",
                "POST /v1/dumps/ID/verify",
                "GET /v1/timeline?since=1h&process=4211",
                "GET /v1/dumps/00000000",
                "DELETE /v1/dumps/ID",
            ):
                answer = http.request(*request.replace("ID", stored).split(), timeout=120)
                yield from _keys(f"{request} gives {answer.status_code}", answer.json())
            metrics = http.get("/metrics").text.splitlines()
            yield from (line[2:] for line in metrics if line.startswith("# TYPE ddms_"))
        yield from _keys("ddms stop --json", ddms.json("stop"))


def _keys(path, value):
    if isinstance(value, list):
        for item in value:
            yield from _keys(f"{path}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key != "children":  # which repeats the keys above it
                yield from _keys(f"{path}.{key}", item)


def _leaky_dump(path, leaks=2):
    art = Art()
    art.define("android.app.Activity", mDestroyed="Z", icon="L")
    activities = [
        art.new("android.app.Activity", mDestroyed=True, icon=art.bytes(b"pixels" * 9000))
        for _ in range(leaks)
    ]
    art.define("App", statics={"all": art.array(*activities)})
    return art.save(path)


def facts(folder):
    return {*commands(), *routes(), *settings(), *python_names(), *json_keys(folder)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(*sorted(facts(Path(scratch))), sep="\n")
