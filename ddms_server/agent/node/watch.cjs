// Sees which lines change a program's holders. `runtimes/javascript/watching.py` sends this text to
// one thread, where it runs in a context of its own, out of reach of the program's patches.
//
// No function of the program's is replaced or wrapped, and the debugger stays off, since it makes
// every `await` many times slower. A collection gets getters that hand out its own methods.
// Reflection would show those, so a program that has any is only sampled; see `reflection.py`.
"use strict";

const MOST_FRAMES = 32; // enough to climb out of a library
const MOST_TRACED = 5000; // calls, which take about 50 ms in all; then the holder is let go
const MOST_STACKS = 200; // that differ; the commonest are reported
const MOST_ALIKE = 8; // collections that are watched in case one of them is the holder
const COMPARED_ENTRIES = 4; // the first of a collection, one of which must be like the dump's
const SAMPLING_BYTES = 128 << 10; // a sample takes about 10 µs, so 1 GB/s costs under a tenth
const COMPILED_FILE = /\.([cm]?ts|[jt]sx)$/; // a loader such as tsx may have compiled it
const OWN_FILE = "ddms-watch";

Error.stackTraceLimit = MOST_FRAMES;
Error.prepareStackTrace = (_, sites) => sites;

const ownValue = (object, name) => Object.getOwnPropertyDescriptor(object, name)?.value;
const sizeBy = (kind) => (object) => Reflect.get(kind.prototype, "size", object);

// For each class: its methods that may add, those that may remove, and how to look into one.
const KINDS = {
  Map: {
    adds: ["set"],
    removes: ["delete", "clear"],
    size: sizeBy(Map),
    values: (map) => Map.prototype.values.call(map),
  },
  Set: {
    adds: ["add"],
    removes: ["delete", "clear"],
    size: sizeBy(Set),
    values: (set) => Set.prototype.values.call(set),
  },
  Array: {
    adds: ["push", "unshift", "splice"],
    removes: ["pop", "shift", "splice"],
    size: (array) => (Array.isArray(array) ? array.length : 0),
    values: (array) => [0, 1, array.length >> 1, array.length - 1].map((at) => ownValue(array, at)),
  },
  EventTarget: {
    adds: ["addEventListener"],
    removes: ["removeEventListener"],
    size: listenerCount,
  },
};

function listenerCount(target) {
  const key = Object.getOwnPropertySymbols(target).find((each) => each.description === "kEvents");
  let count = 0;
  for (const root of Map.prototype.values.call(ownValue(target, key))) count += root.size;
  return count;
}

/** The stacks of a holder's changes. When it has taken its fill, it calls `onFull`. */
class Stacks {
  #byKey = new Map();
  #left = MOST_TRACED;
  #start = Date.now();
  #end;
  #onFull;

  constructor(onFull) {
    this.#onFull = onFull;
  }

  /** Return the record of the stack below a function, for the caller to count; null when full. */
  take(below) {
    if (this.#left-- <= 0) {
      if (!this.#end) this.#onFull();
      this.#end ??= Date.now();
      return null;
    }
    const trace = {};
    Error.captureStackTrace(trace, below);
    const sites = trace.stack.filter((site) => site.getScriptNameOrSourceURL());
    const key = sites.map((site) => site.getPosition()).join() + sites[0]?.getFileName();
    if (!this.#byKey.has(key)) {
      this.#byKey.set(key, { adds: 0, removes: 0, stack: sites.map(placeOf) });
    }
    return this.#byKey.get(key);
  }

  /** Return the commonest stacks that were counted, and for how long stacks were taken. */
  report() {
    const total = (each) => each.adds + each.removes;
    const commonest = [...this.#byKey.values()].filter(total).sort((a, b) => total(b) - total(a));
    const seconds = ((this.#end ?? Date.now()) - this.#start) / 1000;
    return { seconds, is_full: Boolean(this.#end), changes: commonest.slice(0, MOST_STACKS) };
  }
}

function placeOf(site) {
  return {
    file: site.getScriptNameOrSourceURL(),
    line: site.getLineNumber(),
    column: site.getColumnNumber(),
    function: site.getFunctionName() ?? "",
  };
}

/** Give each record's stack the lines as they were written, where Node has a loader's map. */
function mapStacks(records, { findSourceMap }) {
  const maps = new Map();
  const asWritten = (place) => {
    if (!COMPILED_FILE.test(place.file)) return place;
    if (!maps.has(place.file)) maps.set(place.file, findSourceMap(place.file));
    const line = maps.get(place.file)?.findEntry(place.line - 1, place.column - 1).originalLine;
    // The lack of a column tells ddms that the place is no longer V8's.
    return line === undefined ? place : { ...place, line: line + 1, column: null };
  };
  for (const record of records) record.stack = record.stack.map(asWritten);
}

/**
 * Notes each look-up of a collection's methods, and credits it once the size has changed.
 *
 * A call comes after its arguments, which may make other calls. So the latest is credited first.
 */
class CollectionWatch {
  #stacks = new Stacks(() => this.#undo());
  #pending = []; // look-ups that have yet to change the size
  #mayHaveLost = false;
  #collection;
  #kind;
  #firstSize;
  #size;
  #restorers;

  constructor(collection, kind) {
    this.#collection = collection;
    this.#kind = kind;
    this.#firstSize = this.#size = kind.size(collection);
    const names = [...new Set([...kind.adds, ...kind.removes])];
    this.#restorers = names.map((name) => {
      const changes = ["adds", "removes"].filter((change) => kind[change].includes(name));
      const note = () => this.#note(changes, get);
      function get() {
        quietly(note);
        return Reflect.get(Object.getPrototypeOf(collection), name, this);
      }
      return intercept(collection, name, { get });
    });
  }

  end() {
    if (this.#restorers.length) this.#credit();
    this.#undo();
    const gain = this.#kind.size(this.#collection) - this.#firstSize;
    return { gain, may_have_lost: this.#mayHaveLost, ...this.#stacks.report() };
  }

  #note(changes, getter) {
    if (!this.#restorers.length) return; // the program has frozen the collection, with our getters
    this.#credit();
    this.#mayHaveLost ||= changes.includes("removes");
    const record = this.#stacks.take(getter);
    if (record) this.#pending.push({ changes, record });
  }

  #credit() {
    const gain = this.#kind.size(this.#collection) - this.#size;
    if (!gain) return;
    this.#size += gain;
    this.#mayHaveLost ||= gain < 0;
    const change = gain > 0 ? "adds" : "removes";
    const isAbleTo = (each) => each.changes.includes(change);
    // One call can change an array by many entries.
    for (let calls = Array.isArray(this.#collection) ? 1 : Math.abs(gain); calls; calls--) {
      const at = this.#pending.findLastIndex(isAbleTo);
      if (at < 0) break;
      this.#pending.splice(at, 1)[0].record[change]++;
    }
  }

  #undo() {
    for (const restore of this.#restorers.splice(0).reverse()) restore();
    // A deleted property can leave an object in V8's slow layout. A prototype gets out of that.
    Object.create(this.#collection);
  }
}

/** Notes where timers with one callback are made, and counts those that still run at the end. */
class TimerWatch {
  #stacks = new Stacks(() => this.#undo());
  #made = [];
  #undo;

  constructor(Timeout, callbackName, isProxy) {
    const note = (timer) => {
      const callback = timer._onTimeout;
      if (isProxy(callback) || ownValue(callback, "name") !== callbackName) return;
      const record = this.#stacks.take(set);
      if (record) this.#made.push([new WeakRef(timer), record]);
    };
    // Node's constructor assigns this field soon after the callback.
    function set(value) {
      assign(this, "_repeat", value);
      quietly(() => note(this));
    }
    this.#undo = intercept(Timeout.prototype, "_repeat", { set });
  }

  end() {
    this.#undo();
    const running = this.#made.filter(([timer]) => timer.deref()?._destroyed === false);
    for (const [, record] of running) record.adds++;
    return { gain: running.length, may_have_lost: true, ...this.#stacks.report() };
  }
}

/** Give an object an accessor that no loop lists, unless it has the name. Return what undoes it. */
function intercept(object, name, { get, set }) {
  set ??= function (value) {
    assign(this, name, value);
  };
  if (Object.hasOwn(object, name)) return () => {};
  Reflect.defineProperty(object, name, { get, set, configurable: true });
  return () => {
    const isStillOurs = Object.getOwnPropertyDescriptor(object, name)?.set === set;
    if (isStillOurs) Reflect.deleteProperty(object, name);
  };
}

/** Do what an assignment would have done without our accessor. */
function assign(object, name, value) {
  const plain = { writable: true, enumerable: true, configurable: true };
  Reflect.defineProperty(object, name, { value, ...plain });
}

/** Return an action's result, or undefined if it fails: the program must go on as it would have. */
function quietly(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

/**
 * A session with this thread's own inspector. It answers at once, and needs no port.
 *
 * Objects pass to it and back through the `found` of a `Watch`.
 */
class Inspector {
  #session;
  #watch;

  constructor(require, watch) {
    this.#watch = watch;
    this.#session = new (require("inspector").Session)();
    this.#session.connect();
  }

  /** Return a call's result, or undefined if it fails. */
  call(method, parameters) {
    let answer;
    this.#session.post(method, parameters, (_, result) => (answer = result));
    return answer;
  }

  /** Return all the instances of a global class. */
  instancesOf(className) {
    return this.#fetch(() => {
      const prototypeObjectId = this.#evaluate(`${className}.prototype`).objectId;
      return this.call("Runtime.queryObjects", { prototypeObjectId, objectGroup: OWN_FILE }).objects;
    });
  }

  /** Return a private variable of the module that has a function; undefined if it has no such. */
  variableBeside(func, name) {
    const inside = ({ objectId }) =>
      this.call("Runtime.getProperties", { objectId, ownProperties: true });
    const named = (wanted, properties) => properties.find((each) => each.name === wanted).value;
    const find = () => {
      const { internalProperties } = inside(this.#evaluate(`${this.#watch.expression}.found`));
      const scopes = inside(named("[[Scopes]]", internalProperties)).result;
      const own = scopes.filter(({ value }) => value?.description.startsWith("Closure"));
      const variables = own.flatMap(({ value }) => inside(value).result);
      return named(name, variables);
    };
    this.#watch.found = func;
    return quietly(() => this.#fetch(find));
  }

  #evaluate(expression) {
    return this.call("Runtime.evaluate", { expression, objectGroup: OWN_FILE }).result;
  }

  /** Return the very object whose description `find` gives. */
  #fetch(find) {
    try {
      const functionDeclaration = `function () { ${this.#watch.expression}.found = this; }`;
      this.call("Runtime.callFunctionOn", { objectId: find().objectId, functionDeclaration });
      return this.#watch.found;
    } finally {
      this.#watch.found = null;
      this.call("Runtime.releaseObjectGroup", { objectGroup: OWN_FILE });
    }
  }

  /** Begin to sample allocations, and return whether we do. V8 has one sampler for all. */
  startSampling() {
    if (this.call("HeapProfiler.getSamplingProfile")) return false;
    return Boolean(this.call("HeapProfiler.startSampling", { samplingInterval: SAMPLING_BYTES }));
  }

  /** Return the stacks that have made objects which still live, each with the objects' sizes. */
  stopSampling() {
    const { head, samples } = this.call("HeapProfiler.stopSampling").profile;
    const sizes = new Map();
    for (const { nodeId, size } of samples) {
      if (!sizes.has(nodeId)) sizes.set(nodeId, []);
      sizes.get(nodeId).push(size);
    }
    const found = [];
    const visit = ({ id, callFrame, children }, callers) => {
      const { url, lineNumber, columnNumber, functionName } = callFrame;
      if (url === OWN_FILE) return;
      const place = { file: url, line: lineNumber + 1, column: columnNumber + 1 };
      const stack = url ? [{ ...place, function: functionName }, ...callers] : callers;
      if (sizes.has(id)) found.push({ sizes: sizes.get(id), stack: stack.slice(0, MOST_FRAMES) });
      for (const child of children) visit(child, stack);
    };
    visit(head, []);
    return found.sort((a, b) => b.sizes.length - a.sizes.length).slice(0, MOST_STACKS);
  }

  close() {
    this.#session.disconnect();
  }
}

/** Return the collections that may be the one which a dump describes, the likeliest first. */
function candidatesAmong(instances, wanted, isProxy) {
  const kind = KINDS[wanted.kind];
  const isLikeTheDumps = (value) =>
    typeof value === wanted.entry_type &&
    (isProxy(value) || wanted.entry_fields.every((name) => Object.hasOwn(value, name)));
  const hasSuchEntries = (collection) => {
    let left = COMPARED_ENTRIES;
    for (const value of kind.values(collection)) {
      if (value !== null && isLikeTheDumps(value)) return true;
      if (!--left) break;
    }
    return false;
  };
  const alike = [];
  for (const collection of Array.prototype.values.call(instances)) {
    const canBeWatched = !isProxy(collection) && Object.isExtensible(collection);
    const size = canBeWatched ? quietly(() => kind.size(collection)) : 0;
    if (size >= wanted.entries / 2 && (!wanted.entry_type || hasSuchEntries(collection))) {
      alike.push({ collection, distance: Math.abs(size - wanted.entries) });
    }
  }
  alike.sort((a, b) => a.distance - b.distance);
  const isExact = wanted.siblings === 1 && alike[0]?.distance === 0; // as it is in an idle program
  const likeliest = isExact ? alike.filter((each) => !each.distance) : alike;
  return likeliest.slice(0, MOST_ALIKE).map((each) => each.collection);
}

/** Return whether the program has async hooks on, beside Node's own for `AsyncLocalStorage`. */
function hasAsyncHooks(inspector, require) {
  const { createHook, AsyncLocalStorage } = require("async_hooks");
  const [enabled] = inspector.variableBeside(createHook, "getHookArrays")();
  const nodesOwn = inspector.variableBeside(AsyncLocalStorage, "storageHook");
  return enabled.some((hook) => hook !== nodesOwn);
}

/** Resolve after so many milliseconds, or when `bell` is rung. It keeps no program alive. */
function after(milliseconds, bell = new Int32Array(new SharedArrayBuffer(4))) {
  return Atomics.waitAsync(bell, 0, 0, milliseconds).value;
}

/**
 * All that is set in one thread. Until it has ended, `process` has it under the symbol `name`.
 *
 * It changes objects only between turns of the event loop. ddms's calls may interrupt compiled
 * code, which counts on their layout.
 */
class Watch {
  found = null;
  isSet;
  #bell = new Int32Array(new SharedArrayBuffer(4));
  #byHolder = [];
  #isSampling = false;
  #start = Date.now();
  #inspector;
  #outcome;

  /**
   * Have all set for `seconds`, unless `end` is called before; `isSet` resolves to whether it is.
   *
   * Returns false, and sets nothing, if there are async hooks: each promise of ours would run them.
   */
  begin(process, require, { name, seconds, holders, is_tracking }) {
    this.expression = `process[Symbol.for("${name}")]`;
    this.#inspector = new Inspector(require, this);
    Object.defineProperty(process, Symbol.for(name), { value: this, configurable: true });
    const set = () => !this.#bell[0] && quietly(() => this.#set(require, holders));
    const undo = () => {
      Reflect.deleteProperty(process, Symbol.for(name));
      return quietly(() => this.#undo(require, { keepsSession: is_tracking }));
    };
    if (quietly(() => hasAsyncHooks(this.#inspector, require))) {
      undo();
      return false;
    }
    this.isSet = after(1).then(set);
    this.#outcome = this.isSet.then(() => after(seconds * 1000, this.#bell)).then(undo);
    return true;
  }

  /** Resolve to what was seen, once all is undone. */
  end() {
    Atomics.store(this.#bell, 0, 1);
    Atomics.notify(this.#bell, 0);
    return this.#outcome;
  }

  #set(require, holders) {
    const { isProxy } = require("util").types;
    const instances = new Map();
    const watchesOf = ({ collection }) => {
      if (!collection) return [];
      const { kind, callback } = collection;
      if (kind === "Timeout") {
        const Timeout = this.#inspector.variableBeside(require("timers").clearTimeout, kind);
        return [new TimerWatch(Timeout, callback, isProxy)];
      }
      if (!instances.has(kind)) instances.set(kind, this.#inspector.instancesOf(kind));
      const found = candidatesAmong(instances.get(kind), collection, isProxy);
      return found.map((each) => new CollectionWatch(each, KINDS[kind]));
    };
    this.#byHolder = holders.map((holder) => quietly(() => watchesOf(holder)) ?? []);
    const needsSamples = (holder, at) => holder.wants_samples || !this.#byHolder[at].length;
    this.#isSampling = holders.some(needsSamples) && this.#inspector.startSampling();
    this.#start = Date.now();
    return true;
  }

  /** Undo all, and return what was seen. V8 ends `--track-heap-objects` when a session closes. */
  #undo(require, { keepsSession }) {
    const ended = (watches) => watches.map((each) => quietly(() => each.end())).filter(Boolean);
    const seconds = (Date.now() - this.#start) / 1000;
    const holders = this.#byHolder.map(ended);
    const samples = this.#isSampling && quietly(() => this.#inspector.stopSampling());
    if (!keepsSession) this.#inspector.close();
    const changes = holders.flat().flatMap((each) => each.changes);
    quietly(() => mapStacks([...changes, ...(samples || [])], require("module")));
    return { seconds, holders, samples: samples || [] };
  }
}

new Watch();
