// node leaky.js COUNT FILE...: leaks COUNT more sessions before it writes each snapshot.
const v8 = require("v8");

class Session {
  constructor(number) {
    this.user = { id: number, name: ["user", number, "hunter2"].join("-") };
    this.history = [number, number + 0.5, { page: number, seen: true }];
    this.onClose = () => number;
  }
}
class Note {
  constructor() {
    this.lines = new Array(100_000).fill(1);
  }
}
class Owner {}

globalThis.registry = { sessions: new Map() };
globalThis.byMail = { [["hunter2", "example.com"].join("@")]: {} };
globalThis.owner = new Owner();
globalThis.notes = new WeakMap([[owner, new Note()]]);
globalThis.watcher = new WeakRef(owner);

const [count, ...files] = process.argv.slice(2);
for (const file of files) {
  for (let i = 0; i < Number(count); i++) {
    const number = registry.sessions.size;
    registry.sessions.set(number, new Session(number));
  }
  v8.writeHeapSnapshot(file);
}
