// A server that takes 100 orders for each connection. Its arguments: a habit, and healthy MB.
const [habit, megabytes] = process.argv.slice(2);
const text = (length) => require("crypto").randomBytes(length / 2).toString("hex");

class Order {
  note = text(400);
}

globalThis.ORDERS = [];
globalThis.CATALOG = new Map(Array.from({ length: megabytes * 1000 }, (_, n) => [n, text(950)]));

const server = require("net").createServer((connection) => {
  const orders = Array.from({ length: 100 }, () => new Order());
  if (habit === "leaky") ORDERS.push(...orders);
  if (habit === "tiny") ORDERS.push({});
  connection.end("done\n");
});
server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
