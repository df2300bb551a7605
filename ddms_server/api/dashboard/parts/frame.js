// What surrounds every page.

import { h } from "../base/dom.js";
import { redraw } from "../base/screen.js";
import { button } from "./layout.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", redraw);

/** `home` is where the name leads, and `tools` go beside the switch of the theme. */
export function framed(home, tools, content) {
  const icon = document.querySelector("link[rel=icon]").href;
  const brand = h(
    "a.brand",
    { href: home },
    h("img", { src: icon, alt: "", width: 22, height: 22 }),
    "ddms",
  );
  return [h("header.top", {}, brand, tools, themeSwitch()), h("main", { tabindex: -1 }, content)];
}

function themeSwitch() {
  const theme = localStorage.getItem("theme") ?? (prefersDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  function toggle() {
    localStorage.setItem("theme", theme === "dark" ? "light" : "dark");
    redraw();
  }
  return button("quiet", theme === "dark" ? "Light" : "Dark", toggle, { key: "theme" });
}
