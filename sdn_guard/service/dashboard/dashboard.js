import { drawTopology, drawTraffic } from "./drawings.js";

const PAGE = 50;
const byId = (id) => document.getElementById(id);
const whole = (number) => Math.round(number).toLocaleString("en");
const measure = (number) => (number === null ? "missing" : number.toLocaleString("en", { maximumSignificantDigits: 4 }));
let offset = 0;
let latest = 0;

function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname);
}

async function ask(path, method = "GET", body = undefined) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}`, "Content-Type": "application/json" };
  const reply = await fetch(`api/v1/${path}`, { method, headers, body: JSON.stringify(body) });
  if (!reply.ok) throw new Error((await reply.json()).detail);
  return reply;
}

const read = async (path) => (await ask(path)).json();

// Strings become text nodes, so nothing from the network is ever taken for markup.
function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children.filter(Boolean));
  return element;
}

const cell = (...children) => make("td", "", ...children);

function warn(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: !text });
}

function button(label, action) {
  const unsaved = async (reply) => reply && !(await reply.json()).saved;
  const onclick = () => action().then(unsaved).then(
    (isUnsaved) => warn(isUnsaved ? "Done, but not yet saved: a restart could undo it." : ""),
    (error) => warn(error.message),
  ).then(refresh);
  return Object.assign(make("button", "", label), { onclick });
}

// Only cells that changed are replaced, so that a click or a selection survives a refresh.
function fill(id, rows, whenEmpty) {
  const body = byId(id);
  if (!rows.length) rows = [make("tr", "", Object.assign(cell(make("small", "", whenEmpty)), { colSpan: 7 }))];
  rows.forEach((row, at) => {
    const old = body.children[at];
    if (!old) body.append(row);
    else if (!row.dataset.key || old.dataset.key !== row.dataset.key) old.replaceWith(row);
    else [...row.children].forEach((fresh, n) => old.children[n].isEqualNode(fresh) || old.children[n].replaceWith(fresh));
  });
  while (body.children.length > rows.length) body.lastChild.remove();
}

function keyed(key, ...cells) {
  const row = make("tr", "", ...cells);
  row.dataset.key = key;
  return row;
}

async function download(block) {
  const href = URL.createObjectURL(await (await ask(`blocks/${block.id}/pcap`)).blob());
  Object.assign(make("a", ""), { href, download: `block-${block.id}.pcap` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
}

function blockRow(block) {
  const isOver = block.state === "expired";
  const steps = block.conditions.map((c) =>
    make("code", "", `${c.feature} ${measure(c.value)} ${c.relation === ">" ? ">" : "≤"} ${measure(c.threshold)}`));
  return keyed(
    block.id,
    cell(make("span", `state ${block.state}`, block.state)),
    cell(block.source === "any" ? "untracked sources" : block.source, make("small", "", `switch ${block.switch} port ${block.port}`)),
    cell(
      block.attack && `${block.kind ?? block.attack} on ${block.victim}, ${whole(block.packet_rate)} packets/s`,
      make("small", "", `${block.action}s ${block.drops}`),
    ),
    cell(...(steps.length ? steps : [block.reason])),
    make("td", "number", isOver ? "" : `${whole(block.seconds_left)} s`),
    make("td", "number", whole(block.packets_dropped)),
    make(
      "td", "actions",
      block.awaits_approval && button("Approve", () => ask(`blocks/${block.id}/approve`, "POST")),
      !isOver && button(block.state === "active" ? "Unblock" : "Dismiss", () => ask(`blocks/${block.id}`, "DELETE")),
      block.source !== "any" && button("Allow", () => ask("allowances", "POST", { prefix: block.source })),
      block.attack && button("Packets", () => download(block)),
    ),
  );
}

function showStatus(status) {
  if (status.age_seconds > 5) throw new Error(`silent for ${whole(status.age_seconds)} s`);
  if (status.history_fault) warn(`The history is not being written: ${status.history_fault}`);
  const victims = status.victims.map((victim) => (victim === "any" ? "many hosts" : victim));
  const named = victims.slice(0, 3).join(", ") + (victims.length > 3 ? ` and ${whole(victims.length - 3)} more` : "");
  const counts = Object.entries(status.blocks).map(([state, count]) => `${whole(count)} ${state}`).join(", ");
  const switches = status.topology.switches.length;
  const calm = switches ? "No attack" : "No switch is connected";
  byId("headline").textContent = (victims.length ? `Under attack: ${named}` : calm) + (counts && ` · ${counts}`);
  byId("headline").className = victims.length || !switches ? "alarm" : "";
  byId("about").textContent = `${status.mode} mode · ${status.model} · ${switches} switch(es) · ${whole(status.flows)} flows`;
  drawTopology(byId("topology"), status);
  drawTraffic(byId("traffic"), status.traffic);
  const talkers = status.talkers.map((each) =>
    make("tr", each.blocked ? "blocked" : "", cell(each.source), cell(each.destination), cell(each.protocol), make("td", "number", whole(each.packet_rate))));
  fill("talkers", talkers, "No traffic");
}

function showBlocks({ blocks, total }) {
  if (offset && offset >= total) turn(-offset);
  fill("blocks", blocks.map(blockRow), "No blocks");
  byId("page").textContent = total ? `${whole(offset + 1)}–${whole(offset + blocks.length)} of ${whole(total)}` : "";
  byId("earlier").disabled = !offset;
  byId("later").disabled = offset + PAGE >= total;
}

function showCommands({ allowances, manual_blocks }) {
  const row = (word, subject, note, path) =>
    keyed(word + subject, cell(word), cell(subject), cell(note), make("td", "actions", path && button("Remove", () => ask(path, "DELETE"))));
  fill("orders", [
    ...allowances.slice(0, PAGE).map((a) => row("allowed", a.prefix, a.fixed ? "in the settings" : a.note, !a.fixed && `allowances/${a.prefix}`)),
    ...manual_blocks.slice(0, PAGE).map((b) => row("blocked", b.address, b.note, `blocks/${b.address}`)),
  ], "None");
}

function showHistory({ events }) {
  const row = (e) =>
    keyed(e.id, make("td", "time", new Date(e.time * 1000).toLocaleString("sv")), cell(e.event), cell(e.source, make("small", "", e.detail)));
  fill("history", events.map(row), "Nothing yet");
}

async function refresh() {
  const mine = ++latest;
  const query = new URLSearchParams({ state: byId("state").value, search: byId("search").value, offset, limit: PAGE });
  const unlessStale = (show) => (answer) => mine === latest && show(answer);
  const [status] = await Promise.allSettled([
    read("status").then(unlessStale(showStatus)),
    read(`blocks?${query}`).then(unlessStale(showBlocks)),
    read("orders").then(unlessStale(showCommands)),
    read("events?limit=15").then(unlessStale(showHistory), (error) => fill("history", [], error.message)),
  ]);
  if (status.reason) Object.assign(byId("headline"), { className: "alarm", textContent: `No news from the controller: ${status.reason.message}` });
}

function turn(rows) {
  offset += rows;
  refresh();
}

byId("earlier").onclick = () => turn(-PAGE);
byId("later").onclick = () => turn(PAGE);
byId("search").oninput = byId("state").onchange = () => turn(-offset);
addEventListener("hashchange", takeToken);
takeToken();
for (;;) {
  await refresh();
  await new Promise((resume) => setTimeout(resume, 1000));
}
