// Filters the list of drills, and opens the one that the address names. The page is complete without it.
// The address holds the whole view (filters in the query, a drill in the fragment), so Back, reload and links agree.
"use strict";

const FILTERS = ["search", "verdict", "family"];
const form = /** @type {HTMLFormElement} */ (document.getElementById("filters"));
const drills = [.../** @type {NodeListOf<HTMLDetailsElement>} */ (document.querySelectorAll(".drill"))];

/** @param {string} name */
const field = (name) => /** @type {HTMLInputElement} */ (form.elements.namedItem(name));

/**
 * A word that ends in a number is that whole number, so CWE-22 does not find CWE-226.
 * @param {string} word
 */
const pattern = (word) => new RegExp(word.replace(/\W/g, "\\$&") + (/\d$/.test(word) ? "(?!\\d)" : ""), "i");

function applyFilters() {
  const patterns = field("search").value.split(/\s+/).filter(Boolean).map(pattern);
  for (const drill of drills) {
    const chosen = ["verdict", "family"].every((name) => ["", drill.dataset[name]].includes(field(name).value));
    drill.hidden = !chosen || !patterns.every((it) => it.test(drill.dataset.search ?? ""));
  }
  field("shown").value = `${drills.filter((drill) => !drill.hidden).length} of ${drills.length} shown`;
}

/** @param {(name: string) => string | null | undefined} choice */
function setFilters(choice) {
  for (const name of FILTERS) field(name).value = choice(name) ?? "";
  applyFilters();
}

/**
 * The address of the filters as they are, at this element.
 * @param {string} id
 */
function address(id) {
  const url = new URL(location.href);
  for (const name of FILTERS) {
    if (field(name).value) url.searchParams.set(name, field(name).value);
    else url.searchParams.delete(name);
  }
  url.hash = id;
  return url.href;
}

function showAddress() {
  const query = new URLSearchParams(location.search);
  setFilters((name) => query.get(name));
  const named = location.hash.slice(1).replace(/%2F/gi, "/");
  const drill = drills.find(({ id, dataset }) => [id, dataset.alias].includes(named));
  if (!drill) return;
  drill.open = true;
  if (drill.hidden) {
    setFilters(() => "");
    history.replaceState(null, "", address(drill.id));
  }
  drill.scrollIntoView();
}

/**
 * @param {HTMLElement} button
 * @param {Element} drill
 */
async function copy(button, drill) {
  const text = button.dataset.copy === "link" ? address(drill.id) : (drill.querySelector(".command")?.textContent ?? "");
  const status = /** @type {Element} */ (drill.querySelector("[role=status]"));
  try {
    await navigator.clipboard.writeText(text);
    status.textContent = "Copied.";
  } catch {
    // A page served over plain HTTP has no clipboard.
    status.textContent = text;
    getSelection()?.selectAllChildren(status);
  }
}

form.hidden = false;
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", ({ target }) => {
  applyFilters();
  // One search is one step back, however many keys it took.
  const typing = target === field("search");
  history[typing && history.state?.typing ? "replaceState" : "pushState"]({ typing }, "", address("drills"));
});
document.addEventListener("click", (event) => {
  const { target } = event;
  if (!(target instanceof HTMLElement)) return;
  const drill = /** @type {HTMLDetailsElement | null} */ (target.closest(".drill"));
  if (target.matches(".spread a")) {
    event.preventDefault();
    setFilters((name) => target.dataset[name]);
    history.pushState(null, "", address("drills"));
    form.scrollIntoView();
  } else if (drill && target.dataset.copy) {
    copy(target, drill);
  } else if (drill && target.closest(".drill > summary")) {
    history.replaceState(null, "", address(drill.open ? "drills" : drill.id));
  }
});
// Following a link within the page fires this too.
addEventListener("popstate", showAddress);
// Paper cannot be clicked, so it gets the details of what did not hold. The filters stay as they are.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll(
    ":is(.drill[data-verdict=breached], .drill[data-verdict=inconclusive], #gate details, #baseline details):not([open])",
  );
  for (const details of closed) details.toggleAttribute("open");
  addEventListener("afterprint", () => closed.forEach((details) => details.removeAttribute("open")), { once: true });
});
showAddress();
