// A library that leaks inside another, which the program never names.
const Source = require('piping');

class Log extends Source {
  constructor(outlet, title) {
    super();
    this.title = title;
    this.pipe(outlet);
  }
}

exports.open = (outlet, title) => new Log(outlet, title);
