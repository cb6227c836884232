// Every page can be read and used without this script. With it, pages change in place, and keep themselves up to date.

import { morph } from "./morph.js";

const POLL = 1000; // this and the other times are in milliseconds
const PATIENCE = 8000; // for an answer to a poll
const SETTLING = 600; // for which a button that has just appeared or moved takes no click
const TYPING = 250; // the pause after which a preview follows

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const address = () => location.pathname + location.search;
const pause = (time) => new Promise((resolve) => setTimeout(resolve, time));

const edited = new Map(); // controls whose values the server has not seen, and when each was last changed
const sending = new Set(); // forms whose posts are on their way
let answers = []; // on Try it: those that the page does not show yet
let [asked, waiting, shown, typing] = [0, 0, address(), null];

// Notices

function say(id, message) {
  const text = byId(id).querySelector("span");
  if (text.textContent !== message) text.textContent = message;
  byId(id).hidden = !message;
}

function setTouch(state) {
  if (state === "lost" && document.body.dataset.touch !== state) byId("lost-at").textContent = new Date().toLocaleTimeString();
  document.body.dataset.touch = state;
  for (const notice of all("[data-when]")) notice.hidden = notice.dataset.when !== state;
}

// Fetching and showing pages

// Gives the answer's page, or else what went wrong.
async function request(url, options) {
  try {
    const response = await fetch(url, options);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.status === 401) {
      setTouch("out");
      return { problem: "That was not done, because you are signed out. Sign in, and then do it again." };
    }
    if (page.getElementById("page")) return { page, url: response.url };
    return { problem: page.querySelector("[role=alert]")?.textContent ?? `The service answered ${response.status}.` };
  } catch {
    return { problem: "No answer came, so that may not have been done. Check the page before you try again." };
  }
}

const actions = () => all("form[method=post] button, button[name=answer]");
const placeOf = (button) => JSON.stringify([button.value, button.getBoundingClientRect()]);

function present(page) {
  const buttons = new Map(actions().map((button) => [button, placeOf(button)]));
  const rows = new Map(all("[data-item]").map((row) => [row.dataset.item, row.offsetTop]));
  document.title = page.title;
  morph(byId("page"), page.getElementById("page"), edited);
  for (const button of actions()) {
    if (buttons.get(button) !== placeOf(button)) settle(button);
    if (sending.has(button.form) || button.settling) button.ariaDisabled = true;
  }
  if (!matchMedia("(prefers-reduced-motion: reduce)").matches) for (const row of all("[data-item]")) slide(row, rows);
}

function settle(button) {
  clearTimeout(button.settling);
  button.settling = setTimeout(() => {
    button.settling = null;
    if (!sending.has(button.form)) button.ariaDisabled = null;
  }, SETTLING);
}

function slide(row, tops) {
  const top = tops.get(row.dataset.item);
  const from = top === undefined ? { opacity: 0 } : { translate: `0 ${top - row.offsetTop}px` };
  row.animate([{ ...from, offset: 0 }], { duration: 350, easing: "ease-out" });
}

// For what the user asks. Of several answers the newest is shown, but any of them can report a problem.
async function show(url, { form, replace, ...options } = {}) {
  const [mine, began] = [++asked, performance.now()];
  say("problem", "");
  waiting++;
  byId("main").ariaBusy = true;
  const answer = await request(url, options);
  if (!--waiting) byId("main").ariaBusy = null;
  sending.delete(form);
  if (answer.problem) return say("problem", answer.problem);
  for (const [control, time] of edited) if (control.form === form && time < began) edited.delete(control);
  if (mine !== asked) return;
  const isElsewhere = new URL(answer.url).pathname !== new URL(shown, location).pathname;
  if (answer.url !== location.href) history[replace ? "replaceState" : "pushState"](null, "", answer.url);
  [shown, answers] = [address(), []];
  present(answer.page);
  if (isElsewhere) scrollTo(0, 0);
  document.querySelector("[data-done]")?.closest("form").reset();
  if (!edited.has(document.activeElement)) document.querySelector("[data-focus]")?.focus();
  byId("announcer").textContent = document.querySelector("[data-announce]")?.dataset.announce ?? "";
}

// Asks whether the page is still right, and brings it up to date. A slow page is fetched less often.
async function poll() {
  const [before, began] = [asked, performance.now()];
  const response = await fetch("/console/stamps", { signal: AbortSignal.timeout(PATIENCE) });
  if (!response.ok) return setTouch(response.status === 401 ? "out" : "lost");
  const stamps = await response.json();
  const { follows, stamp } = byId("main").dataset;
  setTouch("live");
  if (!follows || stamps[follows] === stamp || waiting) return;
  const { page, problem } = await request(location.href, { signal: AbortSignal.timeout(10 * PATIENCE) });
  if (before !== asked) return;
  if (page) present(page);
  say("outdated", page ? "" : problem);
  await pause(Math.min(4 * (performance.now() - began), PATIENCE));
}

// Sending forms

async function post(form, button) {
  if (sending.has(form) || (button.dataset.confirm && !confirm(button.dataset.confirm))) return;
  const [fields, label, began] = [new FormData(form, button), button.textContent, performance.now()];
  const hasFile = form.enctype === "multipart/form-data";
  sending.add(form);
  button.ariaDisabled = true;
  const busy = (button.textContent = button.dataset.busy ?? label);
  const body = hasFile ? fields : new URLSearchParams(fields);
  await show(form.getAttribute("action"), { form, method: "POST", body, keepalive: !hasFile });
  if (button.textContent === busy) button.textContent = label;
  for (const own of form.querySelectorAll("button")) if (!own.settling) own.ariaDisabled = null;
  if (form.matches("[data-live]") && [...edited].some(([control, time]) => control.form === form && time > began)) get(form, null, true);
}

function get(form, button, replace) {
  const fields = new URLSearchParams(new FormData(form));
  if (button?.name === "answer") {
    answers.push(button.value);
    button.closest("li").classList.add("answered");
  } else if (button?.name) fields.append(button.name, button.value);
  for (const answer of answers) fields.append("answer", answer);
  show(`${form.getAttribute("action")}?${fields}`, { form, replace });
}

addEventListener("submit", (event) => {
  const [form, button] = [event.target, event.submitter];
  if (!form.closest("main")) return;
  event.preventDefault();
  clearTimeout(typing);
  if ((button?.getAttribute("formmethod") ?? form.getAttribute("method")) === "post") post(form, button);
  else get(form, button, "live" in form.dataset);
});

addEventListener("input", ({ target }) => {
  edited.set(target, performance.now());
  target.form?.querySelector("[data-as-typed]")?.remove();
  if (!target.form?.matches("[data-live]")) return;
  clearTimeout(typing);
  typing = setTimeout(() => sending.has(target.form) || get(target.form, null, true), TYPING);
});

addEventListener("click", async (event) => {
  const control = event.target.closest("button, a[data-swap]");
  if (!control || (control.href && (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey))) return;
  const isKeyedAnswer = control.name === "answer" && !event.detail; // a key is not aimed at a place
  if (event.detail > 1 || (control.ariaDisabled && !isKeyedAnswer)) return event.preventDefault();
  if (control.href) {
    event.preventDefault();
    show(control.href);
  } else if (control.dataset.copy) {
    getSelection().selectAllChildren(byId(control.dataset.copy));
    await navigator.clipboard?.writeText(byId(control.dataset.copy).textContent);
    control.textContent = navigator.clipboard ? "Copied" : "Selected: now copy it";
  } else if (control.dataset.dismiss) say(control.dataset.dismiss, "");
});

addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && !event.target.matches("textarea")) return event.preventDefault();
  if (event.repeat || event.target.matches("input, select, textarea") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/" && byId("search")) {
    event.preventDefault();
    byId("search").select();
  } else if (/^[\ds]$/.test(event.key)) {
    const open = "#questions li:not(.answered)";
    (event.target.closest(open) ?? document.querySelector(open))?.querySelector(`[data-key="${event.key}"]`)?.click();
  }
});

addEventListener("popstate", () => {
  if (address() === shown) return; // the skip link fires it too
  edited.clear();
  show(location.href, { replace: true });
});
addEventListener("pageshow", (event) => event.persisted && location.reload());
addEventListener("beforeunload", (event) => [...sending].some((form) => form.enctype.startsWith("multipart")) && event.preventDefault());

for (const control of all("main :is(input, textarea):not([type=file])")) { // typed before this script had loaded
  if (control.value !== control.defaultValue || control.checked !== control.defaultChecked) edited.set(control, 0);
}
setTouch("live");
(async () => {
  for (;;) {
    await pause(POLL);
    if (!document.hidden) await poll().catch(() => setTouch("lost"));
  }
})();
