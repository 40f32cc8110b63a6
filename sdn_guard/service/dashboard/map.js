// The network as a tree on its side, with one line for each host, so that no labels overlap.

import { draw, make } from "./dom.js";
import { isFlooding, isUnderAttack } from "./hosts.js";
import { portName, whole } from "./words.js";

const MOST_SWITCHES = 100;
const MOST_HOSTS = 200;
// Pixels.
const LINE = 24;
const SWITCH_WIDTH = 40;
const LABEL_WIDTH = 190;
const MARGIN = 36;
const NARROWEST_COLUMN = 50;
const WIDEST_COLUMN = 170;

const mean = (numbers) => numbers.reduce((a, b) => a + b) / numbers.length;

function neighboursOf(id, links) {
  return links.filter((link) => link.includes(id)).map(([near, far]) => (near === id ? far : near));
}

// Switches with hosts are in column 1, their other neighbours in column 2, and so on.
// Gives the column and the line of each switch and each host's port.
function layOut(switches, links, ports) {
  const places = new Map(ports.map((port, line) => [port, { column: 0, line }]));
  const linesOf = (nodes) => nodes.filter((n) => places.has(n)).map((n) => places.get(n).line);
  const hostsOf = (id) => ports.filter((port) => port.switch === id);
  let unplaced = switches;
  for (let column = 1; unplaced.length; column++) {
    const wishes = unplaced
      .map((id) => ({ id, lines: linesOf([...hostsOf(id), ...neighboursOf(id, links)]) }))
      .filter(({ lines }) => lines.length);
    // Nothing leads from any host to the rest.
    if (!wishes.length) wishes.push(...unplaced.map((id) => ({ id, lines: [0] })));
    let free = 0;
    for (const { id, lines } of wishes.sort((a, b) => mean(a.lines) - mean(b.lines))) {
      const line = Math.max(mean(lines), free);
      places.set(id, { column, line });
      free = line + 1;
    }
    unplaced = unplaced.filter((id) => !places.has(id));
  }
  return places;
}

function standingOf(port, status) {
  if (isFlooding(port, status)) return ["alarm", "flooding"];
  if (isUnderAttack(port, status)) return ["warning", "under attack"];
  const hasBlock = status.blocked_ports.some(([id, at]) => id === port.switch && at === port.port);
  return hasBlock ? ["active", "has a block"] : ["plain", ""];
}

function drawLink(svg, [x1, y1], [x2, y2]) {
  // Within one column, a straight line would run through the switches in between.
  const bulge = x1 === x2 ? SWITCH_WIDTH + Math.min(Math.abs(y2 - y1) / 8, MARGIN) : 0;
  draw(svg, "path", { d: `M${x1},${y1} Q${(x1 + x2) / 2 - bulge},${(y1 + y2) / 2} ${x2},${y2}` });
}

export function drawMap(container, status) {
  const { switches, links, ports } = status.topology;
  if (!switches.length || switches.length > MOST_SWITCHES || ports.length > MOST_HOSTS) {
    const most = `${whole(MOST_SWITCHES)} switches and ${whole(MOST_HOSTS)} hosts`;
    container.replaceChildren(make("p", {}, `The map shows networks of 1 to ${most}.`));
    return;
  }
  const places = layOut(switches, links, ports);
  const columns = Math.max(...[...places.values()].map((place) => place.column));
  const lines = Math.max(...[...places.values()].map((place) => place.line)) + 1;
  const room = (container.clientWidth - LABEL_WIDTH - MARGIN) / columns;
  const step = Math.min(Math.max(room, NARROWEST_COLUMN), WIDEST_COLUMN);
  const pointOf = (node) => {
    const { column, line } = places.get(node);
    return [MARGIN + (columns - column) * step, (line + 0.5) * LINE];
  };

  container.replaceChildren();
  const size = { width: MARGIN + columns * step + LABEL_WIDTH, height: lines * LINE };
  const svg = draw(container, "svg", { ...size, role: "img", "aria-label": "The network" });
  for (const [near, far] of links) drawLink(svg, pointOf(near), pointOf(far));
  for (const port of ports) {
    const [[cx, cy], [tone, standing]] = [pointOf(port), standingOf(port, status)];
    const name = port.addresses[0] ?? (port.name || portName(port));
    drawLink(svg, pointOf(port.switch), [cx, cy]);
    draw(svg, "circle", { cx, cy, r: 6, class: tone });
    draw(svg, "text", { x: cx + 11, y: cy + 4 }, standing ? `${name}, ${standing}` : name);
  }
  for (const id of switches) {
    const [x, y] = pointOf(id);
    const box = { x: x - SWITCH_WIDTH / 2, y: y - 9, width: SWITCH_WIDTH, height: 18, rx: 4 };
    const name = String(id).length > 3 ? `…${String(id).slice(-3)}` : `s${id}`;
    draw(draw(svg, "rect", box), "title", {}, `switch ${id}`);
    draw(svg, "text", { x, y: y + 4, class: "middle inside" }, name);
  }
}
