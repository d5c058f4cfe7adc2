// Filters the list of drills. The page is complete without it.
"use strict";

const form = /** @type {HTMLFormElement} */ (document.getElementById("filters"));
const drills = [.../** @type {NodeListOf<HTMLDetailsElement>} */ (document.querySelectorAll(".drill"))];

/** @param {string} name */
const field = (name) => /** @type {HTMLInputElement} */ (form.elements.namedItem(name));

function applyFilters() {
  const words = field("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const drill of drills) {
    const text = words.length ? (drill.textContent ?? "").toLowerCase() : "";
    const chosen = ["verdict", "family"].every((name) => ["", drill.dataset[name]].includes(field(name).value));
    drill.hidden = !chosen || !words.every((word) => text.includes(word));
  }
  field("shown").value = `${drills.filter((drill) => !drill.hidden).length} of ${drills.length} shown`;
}

/** @param {DOMStringMap} choices */
function setFilters(choices) {
  for (const name of ["search", "verdict", "family"]) field(name).value = choices[name] ?? "";
  applyFilters();
}

/** @param {string} fragment */
function reveal(fragment) {
  const drill = drills.find(({ id }) => `#${id}` === fragment);
  if (!drill) return;
  if (drill.hidden) setFilters({});
  drill.open = true;
}

form.hidden = false;
form.addEventListener("input", applyFilters);
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLAnchorElement)) return;
  if (target.dataset.verdict) setFilters(target.dataset);
  reveal(target.hash);
});
// Paper cannot be clicked or filtered, so it gets every drill, with the details of those that did not hold.
addEventListener("beforeprint", () => {
  setFilters({});
  for (const drill of drills) drill.open ||= ["breached", "inconclusive"].includes(drill.dataset.verdict ?? "");
  for (const finding of document.querySelectorAll("#gate details, #effects details")) finding.setAttribute("open", "");
});
applyFilters();
reveal(location.hash);
