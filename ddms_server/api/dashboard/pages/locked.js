// What a browser sees until it has the daemon's token.

import { unlock } from "../base/daemon.js";
import { h } from "../base/dom.js";

export function lockedPage() {
  async function onsubmit(event) {
    event.preventDefault();
    const field = event.target.elements.token;
    const given = field.value.trim();
    await unlock(new URLSearchParams(given.split("#")[1]).get("token") ?? given);
    field.setCustomValidity("The daemon does not know this token.");
    if (field.isConnected) field.reportValidity();
  }
  const oninput = ({ target }) => target.setCustomValidity("");
  const label = "Or paste that address, or the token";
  return h(
    "div.welcome.card",
    {},
    h("h1", {}, "This page needs the daemon's token"),
    h(
      "p.muted",
      {},
      "Run this where the daemon runs, with its --data-dir if it has one, and open the address that it prints.",
    ),
    h("pre", {}, "ddms ui"),
    h(
      "form.actions",
      { onsubmit },
      h("input", {
        name: "token",
        type: "password",
        required: true,
        autocomplete: "off",
        placeholder: label,
        "aria-label": label,
        oninput,
      }),
      h("button.primary", {}, "Unlock"),
    ),
  );
}
