// Has `ddms leaks` check this Node, for any test framework. It needs ddms and curl.
const { execFile } = require("node:child_process");
const { once } = require("node:events");
const { createServer } = require("node:http");
const { promisify } = require("node:util");

/** Repeats the work, and rejects unless the process is steady. The options are for `ddms leaks`. */
exports.assertNoLeaks = async function (work, ...options) {
  process.debugPort = 0; // ddms opens the inspector for a moment, and test files run side by side
  let failure;
  const server = createServer(async (request, response) => {
    try {
      await work();
    } catch (thrown) {
      failure = thrown;
      response.statusCode = 500;
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const curl = ["curl", "-fsS", "--noproxy", "*", `http://127.0.0.1:${server.address().port}`];
  try {
    await promisify(execFile)("ddms", ["leaks", `pid:${process.pid}`, ...options, "--", ...curl]);
  } catch (error) {
    throw failure ?? new Error(error.stdout + error.message);
  } finally {
    server.close();
  }
};
