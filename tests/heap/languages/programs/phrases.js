// A module that is loaded again and again, each time from another source.
const phrases = new Array(40).fill("Good morning");
exports.greet = (number) => phrases[number];
