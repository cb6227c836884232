// Every page works without this script. It updates pages in place, follows training, and adds a few keys.

const POLL_MILLISECONDS = 1000;
const byId = (id) => document.getElementById(id);
const listed = () => [...document.querySelectorAll("[data-item]")];

async function fetchPage(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// Replaces an element with its namesake in `page`, and keeps the keyboard's place.
function replace(id, page) {
  const focused = byId(id).contains(document.activeElement) && document.activeElement;
  byId(id).replaceWith(page.getElementById(id));
  if (!focused) return;
  const successor = byId(focused.id) ?? byId("main");
  successor.focus({ preventScroll: true });
  if (successor.type === "search") successor.setSelectionRange(successor.value.length, successor.value.length);
}

// Slides each list entry from its old place to its new one.
function animate(before) {
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  for (const row of listed()) {
    const top = before.get(row.dataset.item);
    const from = top === undefined ? { opacity: 0 } : { translate: `0 ${top - row.offsetTop}px` };
    row.animate([{ ...from, offset: 0 }], { duration: 350, easing: "ease-out" });
  }
}

const address = () => location.pathname + location.search;
let shown = address();
let newest;

async function show(url) {
  const asked = (newest = fetchPage(url).catch(() => null));
  const page = await asked;
  if (asked !== newest) return;
  if (!page) return location.assign(url); // so that the browser shows the error, or the sign-in page
  const before = new Map(listed().map((row) => [row.dataset.item, row.offsetTop]));
  if (url !== location.href) history.pushState(null, "", url);
  shown = address();
  replace("main", page);
  animate(before);
  byId("announcer").textContent = document.querySelector("[data-announce]")?.dataset.announce ?? "";
}

async function followTraining() {
  const page = document.hidden ? null : await fetchPage("/console/activity").catch(() => null);
  const [stale, fresh] = [byId("activity"), page?.getElementById("activity")];
  if (!stale) return;
  if (fresh && fresh.dataset.stamp !== stale.dataset.stamp) await show(location.href);
  else if (fresh && !fresh.isEqualNode(stale) && !stale.matches(":active")) replace("activity", page);
  setTimeout(followTraining, POLL_MILLISECONDS);
}

addEventListener("click", (event) => {
  const link = event.target.closest("a[data-swap]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  show(link.href);
});

addEventListener("submit", (event) => {
  const form = event.target;
  if ("swap" in form.dataset) {
    event.preventDefault();
    show(`${form.action}?${new URLSearchParams(new FormData(form))}`);
  } else if (form.dataset.busy) {
    Object.assign(event.submitter, { disabled: true, textContent: form.dataset.busy });
  }
});

addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/" && byId("search")) {
    event.preventDefault();
    byId("search").select();
  } else if (/^[0-5]$/.test(event.key)) {
    const question = event.target.closest(".rate") ?? document.querySelector(".rate");
    question?.querySelector(event.key === "0" ? ":last-child" : `:nth-child(${event.key})`).click();
  }
});

addEventListener("popstate", () => address() !== shown && show(location.href)); // the skip link fires it too
addEventListener("pageshow", (event) => event.persisted && location.reload());
if (byId("activity")) setTimeout(followTraining, POLL_MILLISECONDS);
