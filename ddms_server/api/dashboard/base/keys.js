// The keys that this browser holds in place of the daemon's tokens; see `api/tokens.py`.
//
// All tabs share the browser's storage. The full key and the read-only one have a place each in it,
// so that neither can replace the other. A tab that was given the read-only one keeps to that.

const FULL = "token";
const READ_ONLY = "read-token";
const TAB_IS_READ_ONLY = "read-only";

let held = null; // the keys that the daemon last gave this tab, and their `place` in the storage

/** Returns this tab's keys, or null if it has none or the browser has been locked since. */
export function heldKeys() {
  if (held && !localStorage.getItem(held.place)) held = null;
  return held;
}

/** Returns the stored keys that this tab may use. Either may be null. */
export function storedKeys() {
  const full = sessionStorage.getItem(TAB_IS_READ_ONLY) ? null : localStorage.getItem(FULL);
  return { full, readOnly: localStorage.getItem(READ_ONLY) };
}

/** Holds and stores the daemon's `keys`. `areChosen` says that the user gave this tab their token. */
export function keepKeys(keys, { isReadOnly, areChosen }) {
  held = { ...keys, isReadOnly, place: isReadOnly ? READ_ONLY : FULL };
  localStorage.setItem(held.place, keys.stored);
  if (areChosen) sessionStorage.setItem(TAB_IS_READ_ONLY, isReadOnly ? "yes" : "");
}

export function forgetKeys() {
  localStorage.removeItem(FULL);
  localStorage.removeItem(READ_ONLY);
  sessionStorage.removeItem(TAB_IS_READ_ONLY);
}

// At once, since another tab may soon fill the place again.
addEventListener("storage", heldKeys);
