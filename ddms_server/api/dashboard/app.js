// The dashboard: which page an address shows, and the state of the link to the daemon.
//
// `base/` has the address, requests and drawing, `parts/` the tables, charts and buttons, and
// `pages/` the pages. A dump's pages, in `dump/`, know no daemon, so `report.js` can use them too.
// The daemon searches, sorts and pages each list, so a page's work does not grow with the store.

import { currentPath } from "./base/address.js";
import { daemon, follow } from "./base/daemon.js";
import { h } from "./base/dom.js";
import { clock } from "./base/format.js";
import { startDrawing } from "./base/screen.js";
import { attachPage } from "./pages/attach.js";
import { comparisonPage } from "./pages/comparison.js";
import { lockedPage } from "./pages/locked.js";
import { overviewPage } from "./pages/overview.js";
import { processPage } from "./pages/process.js";
import { storedDumpPage } from "./pages/stored-dump.js";
import { trendPage } from "./pages/trend.js";
import { messageCards, tell } from "./parts/actions.js";
import { framed } from "./parts/frame.js";
import { failed } from "./parts/layout.js";
import { acceptDroppedFiles, dropTarget, uploadCards } from "./parts/uploads.js";

const LINK_WORDS = { live: "Live", lost: "No daemon", locked: "Locked" };

function page() {
  const [kind, ...rest] = currentPath();
  if (daemon.link === "locked") return lockedPage();
  if (!daemon.about) return null;
  // These go into routes, so an address must not be able to point them elsewhere.
  if (!rest.every((part) => /^\w+$/.test(part))) return noSuchPage();
  if (!kind) return overviewPage();
  if (kind === "process" && rest.length) return processPage(rest[0]);
  if (daemon.isReadOnly) return failed("a read-only view has only lists and figures");
  if (kind === "trend") return trendPage();
  if (kind === "attach") return attachPage();
  if (kind === "compare") return comparisonPage(rest);
  if (["dump", "report"].includes(kind) && rest.length)
    return storedDumpPage(rest[0], rest.slice(1));
  return noSuchPage();
}

function noSuchPage() {
  return failed("there is no such page");
}

function awayBanner() {
  const since = daemon.about && ` What is shown is as of ${clock(daemon.heardAt)}.`;
  return h("p.away.card", { role: "alert" }, "The daemon does not answer; trying again.", since);
}

function readOnlyNote() {
  return h(
    "p.note.card.muted",
    { role: "note" },
    h("strong", {}, "This view is read-only."),
    " To take, open or delete dumps, use the address that ",
    h("code", {}, "ddms ui"),
    " prints.",
  );
}

function onOldToken() {
  const outcome = daemon.link === "live" ? ", so this browser keeps the access that it had" : "";
  tell(`That link is out of date${outcome}`, { tone: "bad" });
}

function wholePage() {
  const { link } = daemon;
  const tools = [
    currentPath().length > 0 && h("a.button.quiet", { href: "#/" }, "Overview"),
    h(`span.link.${link}`, { id: "link", role: "status" }, LINK_WORDS[link]),
  ];
  const content = h("div", { key: currentPath().slice(0, 2).join("/") }, page());
  const notes = [
    link === "lost" && awayBanner(),
    link !== "locked" && daemon.isReadOnly && readOnlyNote(),
  ];
  return [
    framed("#/", tools, [notes, content]),
    h("div.messages", { "aria-live": "polite" }, uploadCards(), messageCards()),
    dropTarget(),
  ];
}

await follow({ onOldToken });
acceptDroppedFiles();
startDrawing(wholePage);
