// A weather service checks each station's reading against a schema that a function returns. Ajv
// knows schemas by identity, so it compiles every copy and keeps them all.
const readline = require("readline");
const Ajv = require("ajv");

const leaky = process.argv[2] === "leaky";

const stations = Array.from({ length: 30000 }, (_, n) => ({ name: `Station ${n}`, latest: null }));

function readingSchema() {
  const between = (minimum, maximum) => ({ type: "number", minimum, maximum });
  return {
    type: "object",
    properties: { celsius: between(-90, 60), humidity: between(0, 100), wind: between(0, 120) },
    additionalProperties: false,
  };
}

class Intake {
  constructor() {
    this.validator = new Ajv({ allErrors: true });
    this.isReading = this.validator.compile(readingSchema());
  }

  record(station, reading) {
    const isReading = leaky ? this.validator.compile(readingSchema()) : this.isReading;
    if (isReading(reading)) station.latest = reading;
  }
}

const intake = new Intake();

function poll(count) {
  for (const station of stations.slice(0, count)) {
    intake.record(station, { celsius: Math.random() * 30, humidity: 55, wind: 4 });
  }
}

async function main() {
  poll(40);
  console.log("ready");
  for await (const _ of readline.createInterface({ input: process.stdin })) {
    poll(220);
    console.log("done");
  }
}

main();
