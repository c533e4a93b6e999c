// The item browser. Whatever comes from a run enters the page through text nodes, never as markup.
"use strict";
const PAGE = 25;
const byId = (id) => document.getElementById(id);
const field = byId("filters").elements;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), className ? { className } : {});
  node.append(...children);
  return node;
}

// Replaces a menu's [value, label] choices, and keeps the chosen one if it is still there.
function offer(menu, choices, otherwise) {
  const wanted = [menu.value, otherwise].find((value) => choices.some(([offered]) => offered === value));
  menu.replaceChildren(...choices.map(([value, label]) => new Option(label ?? value, value)));
  if (wanted !== undefined) menu.value = wanted;
}

// Built when first opened, since a conversation can offer dozens of tools.
function folded(title, build) {
  const node = element("details", "", element("summary", "", title));
  node.addEventListener("toggle", () => node.append(...build()), { once: true });
  return node;
}

function token([text, percent, rival], isStop) {
  const node = element("span", text ? "" : "mark", text || (isStop ? " stop " : ""));
  node.style.setProperty("--doubt", 1 - percent / 100);
  node.title = `${percent}%` + (rival === undefined ? "" : `, runner-up ${JSON.stringify(rival)}`);
  return node;
}

function card(item, rank, texts) {
  const message = ([role, text]) => element("div", "message", element("b", "", role), texts[text]);
  const pane = (title, ...children) => element("div", "", element("h3", "", title), ...children);
  const lastAsked = Math.max(0, item.messages.findLastIndex(([role]) => role === "user"));
  const earlier = item.messages.slice(0, lastAsked);
  const request = item.messages.slice(lastAsked).map(message);
  if (earlier.length) {
    const title = `Earlier messages (${earlier.length}${item.corrupted ? ", one call corrupted" : ""})`;
    request.unshift(folded(title, () => earlier.map(message)));
  }
  const schema = ([name, text]) =>
    Object.assign(folded(texts[name], () => [element("pre", "", texts[text])]), { open: texts[name] === item.tool });
  const tokens = item.tokens.map((one, at) => token(one, !item.truncated && at === item.tokens.length - 1));
  if (item.truncated) tokens.push(element("span", "mark", " cut off"));
  return element("article", "",
    element("header", "",
      element("b", "", item.id),
      element("span", item.wrong ? "mode wrong" : "mode", item.mode),
      element("span", "tool", item.tool),
      element("span", "rank", rank),
      element("span", "reason", item.reason)),
    element("div", "panes",
      pane("Request", ...request),
      pane("Gold", element("pre", "gold", texts[item.gold])),
      pane("Output", element("pre", "output", ...tokens)),
      folded(`Tools (${item.tools.length})`, () => item.tools.map(schema))));
}

function browse({ runs, texts, featured }) {
  let waiting = [];
  const showMore = () => {
    byId("cards").append(...waiting.splice(0, PAGE).map(({ item, rank }) => card(item, rank, texts)));
    byId("more").hidden = !waiting.length;
  };
  const searched = (item) => (item.searched ??= [
    item.id, item.tool, item.reason, item.tokens.map(([text]) => text).join(""),
    ...item.messages.map(([, text]) => texts[text]),
  ].join("\n").toLowerCase());

  function update() {
    const run = runs.find(({ tag }) => tag === field.run.value);
    const rankings = new Map(run.ranks);
    offer(field.population, run.populations.map(([name]) => [name]));
    offer(field.detector, [...run.ranks.map(([name]) => [name]), ["(file order)"]], featured[0]);
    const members = new Map(run.populations).get(field.population.value);
    const ranks = rankings.get(field.detector.value);
    const ranked = ranks?.filter(Boolean).length;
    let rows = run.items.map((item, at) => ({ item, at })).filter(({ at }) => members[at]);

    const modes = new Map([["any", () => true], ["any wrong", (item) => item.wrong]]);
    for (const mode of [...new Set(run.items.map((item) => item.mode))].sort()) {
      modes.set(mode, (item) => item.mode === mode);
    }
    offer(field.mode, [...modes].map(([name, keeps]) => [name, `${name} (${rows.filter(({ item }) => keeps(item)).length})`]));
    const words = field.search.value.toLowerCase();
    rows = rows.filter(({ item }) => modes.get(field.mode.value)(item) && (!words || searched(item).includes(words)));

    // An item with no score (rank 0) comes last in either order.
    if (ranks) rows.sort((a, b) => !ranks[a.at] - !ranks[b.at] || field.order.value * (ranks[a.at] - ranks[b.at]));
    field.order.disabled = !ranks;
    const rankOf = (at) => (!ranks ? "" : ranks[at] ? `risk rank ${ranks[at]} of ${ranked}` : "not scored");
    waiting = rows.map(({ item, at }) => ({ item, rank: rankOf(at) }));
    byId("count").textContent = `${rows.length} of ${run.items.length} items`;
    byId("cards").replaceChildren();
    showMore();
  }

  offer(field.run, runs.map(({ tag }) => [tag]));
  byId("filters").addEventListener("input", update);
  byId("filters").addEventListener("submit", (event) => event.preventDefault());
  byId("more").addEventListener("click", showMore);
  update();
}

const packed = Uint8Array.from(atob(byId("data").textContent), (character) => character.charCodeAt(0));
new Response(new Response(packed).body.pipeThrough(new DecompressionStream("deflate"))).json().then(browse);
