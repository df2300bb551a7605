// node perfetto.cjs ENGINE_FOLDER TRACE SQL...
// Loads the trace into Perfetto's WebAssembly engine, which expects to be a web worker, and prints
// the one text cell of each query's result on a line.
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const [engine, trace, ...queries] = process.argv.slice(2);
const [APPEND, FINISH, QUERY] = [1, 2, 3];

const varint = (n) => (n < 128 ? [n] : [(n % 128) + 128, ...varint(Math.floor(n / 128))]);
const numberField = (id, n) => Buffer.from([...varint(id * 8), ...varint(n)]);
const bytesField = (id, bytes) =>
  Buffer.concat([Buffer.from([...varint(id * 8 + 2), ...varint(bytes.length)]), bytes]);

/** The length-delimited fields that the ids lead to, through nested messages. */
function* find(message, id, ...deeper) {
  let at = 0;
  const next = () => (message[at] < 128 ? message[at++] : (message[at++] % 128) + 128 * next());
  while (at < message.length) {
    const [key, value] = [next(), next()];
    if (key % 8 !== 2) continue;
    const bytes = message.subarray(at, (at += value));
    if (key === id * 8 + 2) yield* deeper.length ? find(bytes, ...deeper) : [bytes];
  }
}

class LocalRequest {
  status = 200;
  open(_, url) {
    this.response = fs.readFileSync(path.join(engine, path.basename(url)));
  }
  send() {}
}

const worker = { crypto, performance, setTimeout, clearTimeout, TextDecoder, TextEncoder, Uint8Array };
Object.assign(worker, { self: worker, XMLHttpRequest: LocalRequest, WorkerGlobalScope: class {} });
worker.console = new console.Console(process.stderr);
worker.location = { href: "file:///" };
vm.runInNewContext(fs.readFileSync(path.join(engine, "engine_bundle.js"), "utf8"), worker);

setTimeout(() => {
  const heard = [];
  const port = { postMessage: (bytes) => heard.push(Buffer.from(bytes)) };
  worker.onmessage({ data: port });
  let sequence = 0;
  function call(method, argument, ...errorAt) {
    const request = Buffer.concat([numberField(1, sequence++), numberField(2, method), argument]);
    port.onmessage({ data: bytesField(1, request) });
    const answer = Buffer.concat(heard.splice(0));
    const error = [...find(answer, 1, ...errorAt)].join("");
    if (error) throw new Error(error);
    return answer;
  }
  call(APPEND, bytesField(101, fs.readFileSync(trace)), 201, 2);
  call(FINISH, Buffer.alloc(0), 212, 1);
  for (const sql of queries) {
    const answer = call(QUERY, bytesField(103, bytesField(1, Buffer.from(sql))), 203, 2);
    console.log([...find(answer, 1, 203, 3, 5)].join("").replaceAll("\0", ""));
  }
});
