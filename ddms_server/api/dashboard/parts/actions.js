// Buttons that make the daemon do something, and the messages that say how it went.

import { daemon } from "../base/daemon.js";
import { h } from "../base/dom.js";
import { sentence, shortened } from "../base/format.js";
import { refresh } from "../base/requests.js";
import { redraw } from "../base/screen.js";
import { button } from "./layout.js";

const MESSAGE_LASTS = 12_000;
const MOST_MESSAGES = 5;

const underWay = new Set();
let messages = [];

export function isUnderWay(key) {
  return underWay.has(key);
}

/** Does `work`, unless that of the same `key` is under way. A failure becomes a message. */
export async function act(key, work) {
  if (underWay.has(key) || daemon.link !== "live") return;
  underWay.add(key);
  redraw();
  try {
    await work();
  } catch (error) {
    tell(error.message, { tone: "bad" });
  }
  underWay.delete(key);
  refresh({ allLive: true });
  redraw();
}

/** It is off while the daemon is away, and says `busyLabel` while its work goes on. */
export function actionButton({ key, kind = "plain", label, busyLabel, isBusy, work }) {
  if (daemon.isReadOnly) return null;
  const isWorking = isBusy || underWay.has(key);
  const isOff = isWorking || daemon.link !== "live";
  // Not `disabled`, which would take the focus from it.
  const attributes = { key, "aria-disabled": isOff && "true" };
  return button(kind, (isWorking && busyLabel) || label, () => isOff || act(key, work), attributes);
}

/** A message in the corner, perhaps with a `link`. A bad one waits for the reader to move on. */
export function tell(text, { tone = "good", link = null } = {}) {
  const message = { key: Math.random(), text: shortened(sentence(text), 600), tone, link };
  messages.push(message);
  if (messages.length > MOST_MESSAGES) {
    messages.splice(
      Math.max(
        messages.findIndex((each) => each.tone !== "bad"),
        0,
      ),
      1,
    );
  }
  const close = () => dismiss(message);
  const closeOnLeaving = () => addEventListener("hashchange", close, { once: true });
  setTimeout(tone === "bad" ? closeOnLeaving : close, MESSAGE_LASTS);
  redraw();
}

export function messageCards() {
  return messages.map((message) => {
    const { key, text, tone, link } = message;
    const close = () => dismiss(message);
    return h(
      `div.message.card.${tone}`,
      { key },
      h("p", {}, text, " ", link && h("a", { href: link.href, onclick: close }, link.label)),
      button("quiet", "×", close, { "aria-label": "Close the message" }),
    );
  });
}

function dismiss(message) {
  messages = messages.filter((each) => each !== message);
  redraw();
}

/** Whether the user chooses `verb`, and not to cancel. */
export function confirmed(question, verb) {
  const choice = (kind, label, value) => h(`button.${kind}`, { value }, label);
  const choices = [choice("plain", "Cancel", ""), choice("danger", verb, "yes")];
  const form = h("form.actions", { method: "dialog" }, choices);
  const dialog = h("dialog.card", { "aria-label": verb }, h("p", {}, question), form);
  document.documentElement.append(dialog); // outside the body, which is drawn anew
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
