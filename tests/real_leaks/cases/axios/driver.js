// A mirror copies map tiles from its origin, under one cancel token that its stop button would use.
// Each finished download stays subscribed to that token's promise.
const { once } = require("events");
const http = require("http");
const readline = require("readline");
const axios = require("axios");

const origin = http.createServer((request, response) => {
  response.setHeader("Content-Type", "image/svg+xml");
  response.end(`<svg><title>${request.url}</title>${"<path/>".repeat(80)}</svg>`);
});

class Mirror {
  constructor(port) {
    this.stopButton = axios.CancelToken.source();
    this.client = axios.create({ baseURL: `http://127.0.0.1:${port}`, proxy: false });
    this.tiles = new Map();
  }

  async copyTile(path) {
    const { data } = await this.client.get(path, { cancelToken: this.stopButton.token });
    this.tiles.set(path, data);
  }

  async refresh(rows) {
    for (let row = 0; row < rows; row++) {
      const paths = [0, 1, 2, 3].map((column) => `/tiles/${row % 10}/${column}.svg`);
      await Promise.all(paths.map((path) => this.copyTile(path)));
    }
  }
}

async function main() {
  await once(origin.listen(0, "127.0.0.1"), "listening");
  const mirror = new Mirror(origin.address().port);
  await mirror.refresh(30);
  console.log("ready");
  for await (const _ of readline.createInterface({ input: process.stdin })) {
    await mirror.refresh(70);
    console.log("done");
  }
  origin.close();
}

main();
