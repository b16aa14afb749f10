// What every page shares: theme, local times, live regions, copying and keys. Pages work without it.
"use strict";

const root = document.documentElement;
const one = (selector) => document.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// Before the first paint, so that the other theme does not flash.
root.dataset.theme = localStorage.getItem("dragoman-theme") ?? "";

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = wanted === system ? "" : wanted;
  localStorage.setItem("dragoman-theme", root.dataset.theme);
}

function localise(within) {
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const day = { month: "short", day: "numeric" };
  const now = new Date();
  for (const time of all("time", within)) {
    const at = new Date(time.dateTime);
    const thisYear = at.getFullYear() === now.getFullYear();
    const today = at.toDateString() === now.toDateString();
    const form = today ? { ...clock, second: "2-digit" } : { ...day, ...(thisYear ? clock : { year: "numeric" }) };
    time.title = time.dateTime;
    time.textContent = at.toLocaleString([], form);
  }
  for (const label of all("[data-at]", within)) {
    label.textContent = new Date(label.dataset.at * 1000).toLocaleTimeString([], clock);
  }
}

function keepLive(region) {
  const inUse = () => region.contains(document.activeElement) || !getSelection().isCollapsed;
  const paused = () => document.hidden || one("[data-pause][aria-pressed=false]") || inUse();
  let shown = region.innerHTML;
  async function refresh() {
    const response = await fetch(location.href);
    if (response.redirected) return location.reload(); // The session has ended.
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("[data-live]");
    if (!fresh || fresh.innerHTML === shown || paused()) return;
    shown = fresh.innerHTML;
    localise(fresh);
    region.replaceChildren(...fresh.childNodes);
  }
  async function tick() {
    // A gateway that is restarting is asked again at the next tick.
    if (!paused()) await refresh().catch(() => {});
    setTimeout(tick, region.dataset.live * 1000);
  }
  setTimeout(tick, region.dataset.live * 1000);
}

async function copy(button) {
  const block = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(block.textContent);
  } catch {
    // Pages served over plain HTTP have no clipboard API.
    getSelection().selectAllChildren(block);
    document.execCommand("copy");
  }
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function moveRow(step) {
  const links = all("tbody tr").map((row) => row.querySelector("a")).filter(Boolean);
  links[Math.max(links.indexOf(document.activeElement) + step, 0)]?.focus();
}

const shortcuts = {
  "/": () => one("[data-search]")?.focus(),
  "?": () => one("#shortcuts")?.togglePopover(),
  j: () => moveRow(1),
  k: () => moveRow(-1),
};
let previousKey = "";

addEventListener("keydown", (event) => {
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const link = previousKey === "g" && all("[data-go]").find((each) => each.dataset.go === event.key);
  const action = link ? () => link.click() : shortcuts[event.key];
  previousKey = event.key;
  if (action) {
    event.preventDefault();
    action();
  }
});

addEventListener("click", ({ target }) => {
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-theme-switch]")) switchTheme();
  if (target.matches("[data-pause]")) {
    const live = target.ariaPressed !== "true";
    target.ariaPressed = live;
    target.textContent = live ? "Live" : "Paused";
  }
});

addEventListener("DOMContentLoaded", () => {
  all("[data-live]").forEach(keepLive);
  localise(document);
  const here = one("aside [aria-current]");
  if (here) here.parentNode.scrollLeft = here.offsetLeft + (here.offsetWidth - innerWidth) / 2;
  // So that reloading the page of a new key does not make another.
  const address = one("[data-address]")?.dataset.address;
  if (address) history.replaceState(null, "", address);
});
