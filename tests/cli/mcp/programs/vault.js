// It reads a secret word and a secret number, and then leaks them for each further line.
let word, number, Made;
globalThis.TENANTS = { other: [] };

class Session {
  constructor(count) {
    this.token = Buffer.from(`${word}-${count}`.repeat(20)).toString();
    this.pin = String(number);
    this.made = new Made();
  }
}

require("readline").createInterface(process.stdin).on("line", (line) => {
  if (!word) {
    [word, number] = [line.split(" ")[0], Number(line.split(" ")[1])];
    Made = Object.defineProperty(class {}, "name", { value: word });
    TENANTS[word] = [];
    return console.log("running");
  }
  for (let count = 0; count < 2000; count++) TENANTS[word].push(new Session(count)); // leaks
  console.log("done");
});
