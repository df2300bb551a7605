// A library that lists all that it makes. The test puts it in node_modules.
const tracers = [];

function enrol(tracer) {
  tracers.push(tracer); // adds: library
}

module.exports = function create(name) {
  const tracer = { name };
  enrol(tracer);
  return tracer;
};
