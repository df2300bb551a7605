// Simulates the layouts of three packages' caches. It dumps to each argument after a batch.
const v8 = require("v8");

const BATCH = 40;
const MOST = 1000;

class LRUCache {
  #keyMap = new Map();
  #keyList;
  #valList;
  #next;

  constructor(max) {
    this.#keyList = new Array(max).fill(undefined);
    this.#valList = new Array(max).fill(undefined);
    this.#next = max ? new Uint16Array(max) : [];
  }

  set(key, value) {
    const index = this.#keyMap.size;
    this.#keyMap.set(key, index);
    this.#keyList[index] = key;
    this.#valList[index] = value;
  }
}

class QuickLRU {
  maxSize = MOST / 2;
  cache = new Map();
  oldCache = new Map();

  set(key, value) {
    this.cache.set(key, value);
  }
}

class LRU {
  items = Object.create(null);
  first = null;
  last = null;
  size = 0;

  constructor(max) {
    this.max = max;
  }

  set(key, value) {
    const item = { key, value, prev: this.last, next: null };
    if (this.last) this.last.next = item;
    this.first ??= item;
    this.items[key] = this.last = item;
    this.size++;
  }
}

globalThis.withMax = new LRUCache(MOST);
globalThis.withoutMax = new LRUCache(0);
globalThis.quick = new QuickLRU();
globalThis.tiny = new LRU(MOST);
globalThis.endlessTiny = new LRU(0);

let serial = 0;
for (const dump of process.argv.slice(2)) {
  for (let count = 0; count < BATCH; count++) {
    for (const cache of [withMax, withoutMax, quick, tiny, endlessTiny]) {
      cache.set(cache === withMax ? serial++ : `key ${serial++}`, new Array(100).fill(null));
    }
  }
  v8.writeHeapSnapshot(dump, { exposeNumericValues: true });
}
