// Files that are chosen, or dropped on any page.

import { addressOf } from "../base/address.js";
import { daemon, upload } from "../base/daemon.js";
import { h } from "../base/dom.js";
import { printable, size } from "../base/format.js";
import { refresh } from "../base/requests.js";
import { redraw } from "../base/screen.js";
import { tell } from "./actions.js";
import { button, muted } from "./layout.js";

const queue = [];
let isDraggedOver = false;

export function acceptDroppedFiles() {
  function hover(event, isOver) {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (isOver !== isDraggedOver) redraw();
    isDraggedOver = isOver;
  }
  addEventListener("dragover", (event) => hover(event, true));
  addEventListener("dragleave", (event) => hover(event, Boolean(event.relatedTarget)));
  addEventListener("drop", (event) => {
    hover(event, false);
    send(event.dataTransfer.files);
  });
  addEventListener("beforeunload", (event) => queue.length && event.preventDefault());
}

export function uploadButton() {
  if (daemon.isReadOnly) return null;
  function onchange({ target }) {
    send(target.files);
    target.value = "";
  }
  const isOff = daemon.link !== "live";
  const choose = ({ target }) => isOff || target.nextSibling.click();
  return [
    button("plain", "Upload a dump", choose, { "aria-disabled": isOff && "true" }),
    h("input.chooser", { type: "file", multiple: true, hidden: true, onchange }),
  ];
}

export function dropTarget() {
  return (
    isDraggedOver &&
    !daemon.isReadOnly &&
    h("div.drop-target", {}, "Drop heap dumps here to store them")
  );
}

export function uploadCards() {
  return queue.map((entry) => {
    const { key, file, sent, controller } = entry;
    let state = sent < file.size ? `${size(sent)} of ${size(file.size)}` : "storing…";
    if (controller.signal.aborted) state = "cancelling…";
    return h(
      "div.message.card",
      { key },
      h(
        "div",
        {},
        h("p", {}, printable(file.name), " ", muted(state)),
        h("progress", { value: sent, max: file.size, "aria-label": "Uploaded" }),
      ),
      button("quiet", "Cancel", () => cancel(entry)),
    );
  });
}

function cancel(entry) {
  const place = queue.indexOf(entry);
  if (place > 0) {
    queue.splice(place, 1);
    tellWhatWasKept(entry.file, null);
  }
  entry.controller.abort();
  redraw();
}

/** One at a time, since each holds a connection. */
async function send(files) {
  const isSending = queue.length > 0;
  for (const file of files) {
    queue.push({ key: Math.random(), file, sent: 0, controller: new AbortController() });
  }
  redraw();
  while (!isSending && queue.length) {
    await sendOne(queue[0]);
    queue.shift();
    refresh({ allLive: true });
    redraw();
  }
}

async function sendOne(entry) {
  const { file, controller } = entry;
  function onProgress(sent) {
    entry.sent = sent;
    redraw();
  }
  try {
    const dump = await upload(file, onProgress, controller.signal);
    if (controller.signal.aborted) tellWhatWasKept(file, dump);
    else if (dump.error)
      tell(`${file.name} is ${dump.state}: ${dump.error}`, { tone: "bad", link: linkTo(dump) });
    else tell(`Stored ${file.name}`, { link: linkTo(dump) });
  } catch (error) {
    const what = controller.signal.aborted ? "Cannot tell what was kept of" : "Cannot store";
    tell(`${what} ${file.name}: ${error.message}`, { tone: "bad" });
  }
}

/** Says how a cancelled upload ended. `dump` is null if the daemon had not begun to store it. */
function tellWhatWasKept({ name }, dump) {
  let words = `Cancelled ${name}; nothing was kept`;
  if (dump?.state === "complete") words = `It was too late to cancel ${name}; all of it is stored`;
  else if (dump?.path)
    words = `Cancelled ${name}; its first ${size(dump.received_bytes)} are kept as a partial dump`;
  tell(words, { link: linkTo(dump) });
}

function linkTo(dump) {
  return dump?.path && { href: addressOf(["dump", dump.id]), label: "Open it" };
}
