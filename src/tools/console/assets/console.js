// Conveniences only: every page works without this.
"use strict";

const root = document.documentElement;
const REFRESH_MS = 3000;

// Before the first paint, so that the other theme never flashes.
if (localStorage.theme) root.dataset.theme = localStorage.theme;

addEventListener("click", (event) => {
  if (event.target.id !== "theme") return;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  localStorage.theme = root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
  event.preventDefault();
  const search = document.querySelector("input[type=search]");
  if (search) search.focus();
  else location.href = "/workloads#search";
});

// After Back, a browser refills the controls with what was typed, which the rows were not filtered by.
addEventListener("pageshow", () => setTimeout(() => document.querySelector("form.filters")?.reset()));

// A page with something under way replaces itself, unless that would take away what its reader is using.
async function refresh() {
  const main = document.querySelector("main[data-live]");
  if (!main) return;
  const isBusy = () => document.hidden || main.matches(":focus-within, :has(details[open])") || `${getSelection()}`;
  const response = isBusy() ? null : await fetch(location.href).catch(() => null);
  if (response?.ok) {
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!isBusy()) main.replaceWith(page.querySelector("main"));
  }
  setTimeout(refresh, REFRESH_MS);
}
setTimeout(refresh, REFRESH_MS);
