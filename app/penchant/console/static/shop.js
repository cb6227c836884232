// The demo's shop front. It knows only the public API, and a token that is good for its one visitor.

const { user, token } = document.querySelector("main").dataset;
const byId = (id) => document.getElementById(id);
let [asked, chosen] = [0, null];

async function call(path, body) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const answer = await fetch(path, { method: "POST", headers, body: JSON.stringify(body), keepalive: true });
  if (!answer.ok) throw new Error((await answer.json()).detail);
  return answer.json();
}

function made(template, texts) {
  const element = byId(template).content.firstElementChild.cloneNode(true);
  for (const [selector, text] of Object.entries(texts)) element.querySelector(selector).textContent = text;
  return element;
}

function film(entry, listId) {
  const { genre, year, price } = entry.features ?? {};
  const card = made("film", { strong: entry.title ?? entry.item, ".note": [genre, year].filter(Boolean).join(" · "), ".price": price?.toFixed?.(2) ?? "" });
  const button = card.querySelector("button");
  button.dataset.genre = genre;
  button.onclick = (event) => event.detail < 2 && act("view", { ...entry, listId });
  return card;
}

function row(heading, answer) {
  const section = made("row", { h2: heading, ".note": answer.arm ? `You are in the arm “${answer.arm}” of an experiment` : "" });
  section.querySelector("ul").append(...answer.items.map((entry) => film(entry, answer.list_id)));
  return section;
}

async function show() {
  const mine = ++asked;
  const wanted = [
    ...(chosen ? [["More like this", { scenario: "shop-similar", similar_to: chosen.item }]] : []),
    ["Trending now", { scenario: "shop-trending" }],
    ["Picked for you", { scenario: "shop-picks" }],
  ];
  const { rows } = await call("/page", { user, rows: wanted.map(([, options]) => options) });
  if (mine === asked) byId("rows").replaceChildren(...rows.map((answer, at) => row(wanted[at][0], answer)));
}

async function act(type, entry) {
  chosen = entry;
  byId("chosen").hidden = false;
  byId("chosen-title").textContent = entry.title ?? entry.item;
  byId("chosen").focus();
  Object.assign(byId("buy"), { disabled: type === "purchase", textContent: type === "purchase" ? "Bought" : "Buy" });
  await reporting(call("/events", { user, item: entry.item, type, list_id: entry.listId }).then(show));
}

async function reporting(work) {
  const problem = await work.then(() => "", (error) => `That did not work: ${error.message}`);
  Object.assign(byId("problem"), { textContent: problem, hidden: !problem });
}

byId("buy").onclick = () => act("purchase", chosen);
reporting(show());
