// The part of the address after `#`. It holds all that says what is shown, such as a search, a page
// of a list or a zoom, so that each of those survives a reload, Back and a new tab.

/** For `#/dump/3fa9/classes?search=x`, ["dump", "3fa9", "classes"]. */
export function currentPath() {
  return location.hash.split("?")[0].split("/").slice(1).filter(Boolean);
}

/** Null if the address has none of that name. */
export function option(name) {
  return currentOptions().get(name);
}

/** 0 unless it is a whole number. */
export function numberOption(name) {
  return /^\d{1,15}$/.test(option(name)) ? Number(option(name)) : 0;
}

/** Options that are empty, 0, false or null are left out. */
export function addressOf(path, options = {}) {
  const query = new URLSearchParams(Object.entries(options).filter(([, value]) => value));
  return `#/${path.join("/")}${query.size ? `?${query}` : ""}`;
}

/** This page, with some options changed. */
export function addressWith(changes) {
  return addressOf(currentPath(), { ...Object.fromEntries(currentOptions()), ...changes });
}

export function goTo(address) {
  location.hash = address;
}

/** For a change that Back should not step through, such as each letter of a search. */
export function replaceAddress(address) {
  history.replaceState(history.state, "", address);
}

function currentOptions() {
  return new URLSearchParams(location.hash.split("?").slice(1).join("?"));
}
