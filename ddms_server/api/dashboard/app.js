// The page as a whole: which view is shown, the theme, and the link to the daemon.
"use strict";

const main = document.querySelector("main");
const daemon = new Daemon(onChange);
const overview = [new ProcessList(daemon), new DumpList(daemon)];
const LINKS = { connecting: "Connecting…", live: "Live", lost: "No daemon; trying again…", locked: "Locked" };
let view = null;
let nextFrame = 0;

function toast(text, tone) {
  const toasts = document.getElementById("toasts");
  const element = h(`p.card.${tone}`, {}, printable(text).slice(0, 400));
  put(toasts, [...toasts.children].slice(-3), element);
  setTimeout(() => element.remove(), 7000);
}

function notice(title, ...more) {
  return h("div.card.welcome", {}, h("h3", {}, title), more);
}

function onChange(kind, data, process) {
  if (kind === "rule") toast(`${data.rule} fired for ${process.name}: ${data.reason}`, "busy");
  if (kind === "dump.ended" && data.error) toast(`Dump ${data.id} is ${data.state}: ${data.error}`, "bad");
  if (kind !== "heap" || process.samples.length === 1) nextFrame ||= requestAnimationFrame(draw);
}

function draw() {
  nextFrame = 0;
  const link = document.getElementById("link");
  if (link.dataset.state !== daemon.link) {
    [link.dataset.state, link.textContent] = [daemon.link, LINKS[daemon.link]];
    if (daemon.link === "live" && view === "failed") view = null;
  }
  if (daemon.link === "locked") {
    const how = h("p.muted", {}, "Run this where the daemon runs, and use the address that it prints.");
    if (view !== "locked") put(main, notice("This page needs the daemon's token", how, h("pre", {}, "ddms ui")));
    view = "locked";
  } else if (daemon.status) {
    if (view !== location.hash && view !== "failed") show((view = location.hash));
    daemon.forgetOld();
    if (overview[0].element.isConnected) overview.forEach((part) => part.draw());
  }
}

async function show(hash) {
  const [, page, id, laterId] = hash.match(/^#\/(report|compare)\/(\w+)(?:\/(\w+))?$/) ?? [];
  if (!page) return put(main, overview.map((part) => part.element));
  const back = h("a.back", { href: "#/" }, "← Processes and dumps");
  const about = (each) => `dump ${each}${daemon.dumps.has(each) ? ` of ${clock(daemon.dumps.get(each).time)}` : ""}`;
  const title = daemon.dumps.get(laterId ?? id)?.process ?? id;
  put(main, back, notice("Reading the heap…", h("progress", { "aria-label": "Working" })));
  let shown;
  try {
    shown =
      page === "report"
        ? reportPage(title, `Report on ${about(id)}`, await daemon.call("POST", `dumps/${id}/analyze`))
        : comparisonPage(title, `From ${about(id)} to ${about(laterId)}`, await daemon.call("POST", `dumps/${laterId}/diff`, { before: id }));
  } catch (error) {
    if (view !== hash) return;
    view = "failed";
    return put(main, back, notice("No report", h("p.muted", {}, printable(error.message))));
  }
  if (view === hash) put(main, back, shown);
}

function setTheme(theme) {
  const isDark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  if (theme) localStorage.setItem("theme", (document.documentElement.dataset.theme = theme));
  const toggle = document.getElementById("theme");
  toggle.textContent = isDark ? "Light" : "Dark";
  toggle.onclick = () => setTheme(isDark ? "light" : "dark");
}

addEventListener("hashchange", async () => {
  await daemon.takeKey();
  view = null;
  draw();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
});
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").onchange = () => setTheme(localStorage.getItem("theme"));
setTheme(localStorage.getItem("theme"));
setInterval(() => (document.hidden ? daemon.forgetOld() : draw()), 1000);
daemon.takeKey().then(() => daemon.follow());
