// Spelling figures, times and names.

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
const DURATIONS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
];

/** Control and direction characters are spelt out, so that a name cannot disguise itself. */
export function printable(text) {
  const spell = (c) => ({ "\n": "\\n", "\t": "\\t" })[c] ?? `\\u{${c.codePointAt(0).toString(16)}}`;
  return String(text).replace(/[\p{Cc}\p{Cf}]/gu, spell);
}

export function shortened(text, longest) {
  return text.length > longest ? `${text.slice(0, longest).toWellFormed()}…` : text;
}

export function size(bytes) {
  if (bytes == null) return "–";
  let power = 0;
  for (; Math.abs(bytes) >= 1024 && power < UNITS.length - 1; power++) bytes /= 1024;
  return `${bytes.toFixed(power ? 1 : 0)} ${UNITS[power]}`;
}

export function count(number) {
  return number == null ? "–" : number.toLocaleString("en-US");
}

export function counted(number, singular, plural = `${singular}s`) {
  return `${count(number)} ${number === 1 ? singular : plural}`;
}

export function signed(number, spell) {
  return (number > 0 ? "+" : "") + spell(number);
}

export function percent(part, whole) {
  const rounded = whole ? Math.round((100 * part) / whole) : 0;
  return whole && part > 0 && !rounded ? "<1%" : `${rounded}%`;
}

export function duration(milliseconds) {
  const [unit, length] = DURATIONS.find(([, each]) => milliseconds >= 2 * each) ?? ["s", 1000];
  return `${Math.max(Math.round(milliseconds / length), 0)} ${unit}`;
}

const TIME = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const DAY = { month: "short", day: "numeric" };
const formats = new Map(); // making one costs a hundred times as much as using it

/** The day is left out if it is today. */
export function clock(time, { seconds = true, day = !isToday(time) } = {}) {
  const key = `${seconds} ${day}`;
  if (!formats.has(key)) {
    const parts = { ...TIME, ...(day && DAY), ...(seconds && { second: "2-digit" }) };
    formats.set(key, new Intl.DateTimeFormat([], parts));
  }
  return formats.get(key).format(new Date(time));
}

function isToday(time) {
  return new Date(time).toDateString() === new Date().toDateString();
}

/** The daemon's messages begin in lower case, and have no full stop. */
export function sentence(text) {
  const words = printable(text).replace(
    /^[a-z]+ /,
    (word) => word[0].toUpperCase() + word.slice(1),
  );
  return /[.?]$/.test(words) ? words : `${words}.`;
}
