"""Evaluates each line of stdin, and prints the result."""

import sys


def agent_module(name):
    [importer] = sys._ddms_importers.values()
    return importer.modules[f"_ddms_agent.{name}"]


def serve(namespace):
    for line in sys.stdin:
        print(ascii(eval(line, namespace)), flush=True)


if __name__ == "__main__":
    serve(globals())
