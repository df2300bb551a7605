// JSON with all the digits of a 64-bit id or field.

const LONG_NUMBER = /\d{16}/;

/** A whole number that a float cannot hold becomes a BigInt, in browsers that give its source. */
export function parse(text) {
  return JSON.parse(text, LONG_NUMBER.test(text) ? keepDigits : undefined);
}

function keepDigits(key, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && /^-?\d+$/.test(context?.source) ? BigInt(context.source) : value;
}
