// Plants many leaks and writes a snapshot: node main.js out.heapsnapshot [NAME]
// A comment such as `adds: NAME` marks the line that the leak of that name must be traced to.
'use strict';

const { EventEmitter } = require('node:events');
const { PassThrough } = require('node:stream');
const v8 = require('node:v8');
const createTracer = require('registry');
const logbook = require('logbook');
const sessions = require('./sessions');

const [output, only] = process.argv.slice(2);
const COUNT = only ? 2000 : 100;
const HOUR = 3_600_000;

let planting = '';
let serial = 0;

// A flat string that tells which leak it belongs to.
function payload() {
  return Buffer.alloc(only ? 2000 : 100, `leak ${planting} ${serial++} `).toString('latin1');
}

const t = [];

function unrelatedList() {
  const t = [];
  t.push(1); // never
  return (t) => t.push(2); // never
}

class Inbox {
  items = [];

  receive(item) {
    this.items.push(item); // adds: sameField
  }

  drain() {
    this.items.length = 0; // removes: sameField
  }
}

class Basket {
  items = [];

  put(item) {
    this.items.push(item); // never
  }
}

function Journal() {
  const _this = this;
  _this.entries = [];
}

Journal.prototype.write = function (entry) {
  const self = this;
  self.entries[self.entries.length] = entry; // adds: prototype
};

class Queue {
  append(value) {
    const node = { value, next: null };
    if (this.tail) this.tail.next = node; // adds: linked
    else this.head = node;
    this.tail = node;
  }
}

class Job {
  constructor(text, previous) {
    Object.assign(this, { text, previous });
    if (previous) Object.assign(previous, { next: this });
  }
}

class Backlog {
  count = 0;

  push(text) {
    this.last = new Job(text, this.last); // makes: madeLink
    if (++this.count === 1) this.first = this.last;
    if (this.count > 5) this.first = this.first.next; // which still has its `previous`
  }
}

class Panel {
  text = payload();

  constructor(source) {
    this.repaint = this.repaint.bind(this);
    source.on('resize', this.repaint); // adds: boundListener
  }

  repaint() {}
}

const [inbox, basket, journal, queue] = [new Inbox(), new Basket(), new Journal(), new Queue()];
const backlog = new Backlog();
const state = { audit: { trail: [] }, history: [] };
const [byTopic, byKind] = [new Map(), {}];
const [handedOver, fetched] = [[], new Set()];
const [bus, screen] = [new EventEmitter(), new EventEmitter()];
const notesOf = new WeakMap();
const [slots, outlet] = [[], new EventEmitter()];
const shutdown = new AbortController();
const [stopped, raced] = [new Promise(() => {}), new Promise(() => {})];
const unread = new PassThrough({ objectMode: true });
let [transcript, copies] = ['', []];

function appendTo(list, item) {
  list.push(item); // adds: argument
}

function fetchedSet() {
  return fetched;
}

const leaks = {
  shadowed() {
    unrelatedList();
    t.push(payload()); // adds: shadowed
  },
  sameField() {
    basket.items.length || basket.put(1);
    inbox.receive(payload());
  },
  prototype: () => journal.write(payload()),
  linked: () => queue.append(payload()),
  madeLink: () => backlog.push(payload()),
  destructured() {
    const { audit: { trail: lines } } = state;
    lines.unshift(payload()); // adds: destructured
  },
  nested(n) {
    let list = byTopic.get(n % 2);
    if (!list) byTopic.set(n % 2, (list = []));
    list.push(payload()); // adds: nested
  },
  defaulted(n) {
    (byKind[n % 2 ? 'odd' : 'even'] ??= []).push(payload()); // adds: defaulted
  },
  argument: () => appendTo(handedOver, payload()),
  fixedSlot() {
    slots[0] = 'first';
    slots.push(payload()); // adds: fixedSlot
  },
  weakValue() {
    if (!notesOf.has(basket)) notesOf.set(basket, { notes: [] });
    notesOf.get(basket).notes.push(payload()); // adds: weakValue
  },
  accessor() {
    fetchedSet().add(payload()); // adds: accessor
  },
  spread() {
    state.history = [...state.history, payload()]; // adds: spread
  },
  concat() {
    copies = copies.concat(payload()); // adds: concat
  },
  text() {
    transcript += payload(); // adds: text
  },
  required(n) {
    sessions.set(n, payload()); // adds: required
  },
  global() {
    globalThis.unsent ??= [];
    unsent.push(payload()); // adds: global
  },
  listener() {
    const text = payload();
    const report = () => text;
    bus.once('other', Date.now).off('other', Date.now); // never
    bus.on('tick', report); // adds: listener
  },
  boundListener: () => new Panel(screen),
  signal() {
    const text = payload();
    shutdown.signal.addEventListener('abort', () => text); // adds: signal
  },
  timeout() {
    const text = payload();
    setTimeout(() => text, HOUR); // adds: timeout
  },
  reaction() {
    const text = payload();
    stopped
      .then(() => text); // adds: reaction
  },
  async race() {
    await Promise.race([raced, { text: payload() }]); // adds: race
  },
  stream() {
    unread.write({ text: payload() }); // adds: stream
  },
  mark() {
    performance.mark(payload()); // adds: mark
  },
  library() {
    createTracer(payload()); // calls: library
  },
  dependency() {
    logbook.open(outlet, payload()); // calls: dependency
  },
  async imported() {
    (await import('./writer.mjs')).record(payload);
  },
};

async function main() {
  EventEmitter.setMaxListeners(0, bus, screen, outlet, shutdown.signal);
  for (planting of only ? [only] : Object.keys(leaks)) {
    for (let n = 0; n < COUNT; n++) await leaks[planting](n);
  }
  setImmediate(() => {
    v8.writeHeapSnapshot(output);
    process.exit(0);
  });
}

main();
