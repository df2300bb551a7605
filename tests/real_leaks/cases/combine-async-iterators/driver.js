// A monitor merges a short backlog with an endless feed of readings. Once the backlog has ended,
// each reading is raced against a promise that never settles, and stays in its reactions.
const readline = require("readline");
const { setImmediate: nextTurn } = require("timers/promises");
const combine = require("combine-async-iterators");

const sensors = Array.from({ length: 10000 }, (_, id) => ({ id, place: `room ${id}`, peak: 0 }));

async function* readSensors(limit) {
  for (let n = 0; n < limit; n++) {
    await nextTurn();
    const samples = Array.from({ length: 16 }, (_, tick) => (n + tick) % 100);
    yield { sensorId: n % sensors.length, samples };
  }
}

const readings = combine(readSensors(10), readSensors(Infinity));

async function batch(count) {
  for (let n = 0; n < count; n++) {
    const { value: reading } = await readings.next();
    const sensor = sensors[reading.sensorId];
    sensor.peak = Math.max(sensor.peak, ...reading.samples);
  }
}

async function main() {
  await batch(300);
  console.log("ready");
  for await (const _ of readline.createInterface({ input: process.stdin })) {
    await batch(2000);
    console.log("done");
  }
}

main();
