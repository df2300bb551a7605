// Keeps the preload from the Nodes that this one starts under the permission model, as npm may for
// a script. Such a Node may not read the file, and so would not start.
"use strict";

const childProcess = require("child_process");

const PERMISSION_FLAG = /--(experimental-)?permission\b/;
const OUR_OPTION = /--require "[^"]*preload\.cjs" ?/g;

const withoutPreload = (options) => options.replace(OUR_OPTION, "");

module.exports = function spareChildrenWithoutPermission() {
  const { prototype } = childProcess.ChildProcess;
  const { spawn } = prototype;
  prototype.spawn = function (options) {
    const given = options?.envPairs?.find((pair) => pair.startsWith("NODE_OPTIONS="));
    if (given && PERMISSION_FLAG.test([options.args, given])) {
      options.envPairs = options.envPairs.map((pair) =>
        pair === given ? withoutPreload(pair) : pair,
      );
    }
    return spawn.call(this, options);
  };

  for (const name of ["spawnSync", "execSync", "execFileSync"]) {
    const original = childProcess[name];
    childProcess[name] = (...given) => original(...sparingArguments(given));
  }
};

/** Return the arguments of a synchronous call, with options that leave the preload out if need be. */
function sparingArguments(given) {
  const isOptions = (each) => each && typeof each === "object" && !Array.isArray(each);
  const words = given.filter((each) => each && !isOptions(each));
  const options = given.find(isOptions) ?? {};
  const env = options.env ?? process.env;
  if (!env.NODE_OPTIONS || !PERMISSION_FLAG.test([words, env.NODE_OPTIONS])) return given;
  return [
    ...words,
    { ...options, env: { ...env, NODE_OPTIONS: withoutPreload(env.NODE_OPTIONS) } },
  ];
}
