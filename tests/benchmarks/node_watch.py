"""What watching a holder costs a Node program that has no time to spare."""

import time
from contextlib import closing
from statistics import median

from ddms_server.client.for_commands import CommandClient
from ddms_server.model.probes import Collection, NodeProbe
from tests.benchmarks.figures import Figure
from tests.support import needs
from tests.support.child import Child
from tests.support.daemon import Daemon

SECONDS = 1.0  # of the shortest watch of `ddms leaks`
PAIRS = 7

# Its other work awaits, parses, and fills maps and arrays. It leaks a hundred times a second.
# Each line of stdin is answered with the work so far.
PROGRAM = """
const [byId, list] = [new Map(), []];
const keep = () => byId.set(list.push({}), { inMap: 1 });
const text = JSON.stringify(Array.from({ length: 20 }, (_, n) => ({ count: n, cents: 99 })));
const price = async (item) => item.count * item.cents;
let done = 0;

async function work() {
  for (let order = 0; order < 50; order++, done++) {
    const [prices, counts] = [[], new Map()];
    for (const item of JSON.parse(text)) {
      prices.push(await price(item));
      counts.set(item.count, item);
    }
  }
  setImmediate(work);
}

for (let n = 0; n < 1000; n++) keep();
setInterval(keep, 10);
work();
process.stdin.on("data", () => {
  const { user, system } = process.cpuUsage();
  console.log(`${done} ${user + system}`);
});
console.log("running");
"""
WATCHED = [
    NodeProbe(
        lines=[], collection=Collection("Map", 1000, entry_type="object", entry_fields=["inMap"])
    ),
    NodeProbe(lines=[], collection=Collection("Array", 1000, entry_type="object")),
    NodeProbe(lines=[], collection=Collection("Timeout", 1000, callback="keep")),
]
SAMPLED = [NodeProbe(lines=[], sizes=[32])]


def _speed(program):
    """Return the work that is done for each unit of the program's processor time."""
    done, spent = map(int, program.ask().split())
    time.sleep(SECONDS)
    now_done, now_spent = map(int, program.ask().split())
    return (now_done - done) / (now_spent - spent)


def _speed_while_watched(client, program, probes):
    speeds = []
    client.watch_holders(
        program.target, probes, seconds=60, work=lambda: speeds.append(_speed(program))
    )
    return speeds[0]


def node_watch(folder):
    """A busy Node's speed beside that before any watch, by processor time; medians of seven."""
    (script := folder / "busy.js").write_text(PROGRAM)
    command = needs.program("node"), "--inspect-port=0", script
    with closing(Daemon(folder / "data")) as daemon, CommandClient(daemon.data_dir) as client:
        for how, probes in (("calls are watched", WATCHED), ("allocations are sampled", SAMPLED)):
            with closing(Child(*command)) as program:
                client.attach(program.wait_until_running().target)
                before = median(_speed(program) for _ in range(PAIRS))
                pairs = [
                    (_speed_while_watched(client, program, probes), _speed(program))
                    for _ in range(PAIRS)
                ]
            during, after = map(median, zip(*pairs, strict=True))
            yield Figure(f"speed while {how}", 100 * during / before, "%", at_least=90)
            yield Figure("and afterwards", 100 * after / before, "%", at_least=90)


BENCHMARKS = [node_watch]
