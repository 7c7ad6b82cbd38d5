"use strict";
const filter = document.getElementById("filter");
const sections = [...document.querySelectorAll("details")];
let words;

filter.addEventListener("input", () => {
  words ??= sections.map((section) => section.textContent.toLowerCase());
  const sought = filter.value.toLowerCase();
  sections.forEach((section, at) => { section.hidden = !words[at].includes(sought); });
  const isEmpty = sought && sections.every((section) => section.hidden);
  document.getElementById("none").textContent = isEmpty ? "Nothing matches the filter." : "";
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== filter) {
    event.preventDefault();
    filter.focus();
  }
});

document.getElementById("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const isDark = root.className ? root.className === "dark" : prefersDark;
  root.className = isDark ? "light" : "dark";
});

function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  if (target?.tagName === "DETAILS") {
    target.hidden = false;
    target.open = true;
    target.firstElementChild.focus();
  }
}
addEventListener("hashchange", reveal);
// A link that is followed a second time changes no hash.
addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && reveal());
reveal();
