// A library's dependency, which listens to an outlet for each source.
module.exports = class Source {
  pipe(outlet) {
    this.outlets = this.outlets ? [this.outlets, outlet] : outlet;
    outlet.on('drain', () => this.resume()); // adds: dependency
  }

  fork(other) {
    this.outlets = [this.outlets, other]; // never
  }
};
