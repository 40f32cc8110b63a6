const MOST_HOSTS_DRAWN = 60;

function add(parent, tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

// Switches sit on an inner ellipse and their hosts on an outer one, so nothing ever jumps about.
export function drawTopology(svg, { topology, victims, blocked_ports }) {
  const blocked = new Set(blocked_ports.map(String));
  const attacked = new Set(victims);
  let ports = topology.ports.map((port) => ({
    ...port,
    isBlocked: blocked.has(`${port.switch},${port.port}`),
    isAttacked: port.addresses.some((address) => attacked.has(address)),
  }));
  if (ports.length > MOST_HOSTS_DRAWN) ports = ports.filter((p) => p.isBlocked || p.isAttacked).slice(0, MOST_HOSTS_DRAWN);
  ports.sort((a, b) => a.switch - b.switch || a.port - b.port);

  const hostsAt = (id) => ports.filter((port) => port.switch === id);
  const slots = topology.switches.reduce((sum, id) => sum + Math.max(hostsAt(id).length, 1), 0);
  const scale = Math.max(1, Math.sqrt(slots / 14));
  const place = (slot, reach) => {
    const angle = (2 * Math.PI * slot) / slots + Math.PI;
    return [250 * scale * reach * Math.cos(angle), 105 * scale * reach * Math.sin(angle)];
  };
  const at = new Map();
  let slot = 0;
  for (const id of topology.switches) {
    const count = Math.max(hostsAt(id).length, 1);
    at.set(id, place(slot + (count - 1) / 2, topology.switches.length > 1 ? 0.5 : 0));
    hostsAt(id).forEach((port, n) => at.set(port, place(slot + n, 1)));
    slot += count;
  }

  svg.replaceChildren();
  svg.setAttribute("viewBox", [-310, -135, 620, 270].map((side) => side * scale).join(" "));
  const join = ([x1, y1], [x2, y2], isBlocked) => add(svg, "line", { x1, y1, x2, y2, class: isBlocked ? "blocked" : "" });
  for (const [near, far] of topology.links) join(at.get(near), at.get(far));
  for (const port of ports) {
    const [x, y] = at.get(port);
    join([x, y], at.get(port.switch), port.isBlocked);
    const dot = add(svg, "circle", { cx: x, cy: y, r: 9, class: port.isAttacked ? "attacked" : port.isBlocked ? "blocked" : "" });
    add(dot, "title", {}, `switch ${port.switch} port ${port.port}: ${port.addresses.join(", ")}`);
    add(svg, "text", { x, y: y + (y < -1 ? -14 : 24) }, port.addresses[0] + (port.shared ? " …" : ""));
  }
  for (const id of topology.switches) {
    const [x, y] = at.get(id);
    add(add(svg, "rect", { x: x - 17, y: y - 10, width: 34, height: 20, rx: 4 }), "title", {}, `switch ${id}`);
    add(svg, "text", { x, y: y + 4, class: "inside" }, id < 1000 ? `s${id}` : "s");
  }
}

export function drawTraffic(svg, points) {
  svg.replaceChildren();
  if (points.length < 2) return;
  const [left, right, top, bottom] = [60, 585, 10, 235];
  const end = points.at(-1).time;
  const seconds = Math.max(end - points[0].time, 20);
  const most = Math.max(10, ...points.map((point) => point.passed + point.dropped));
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(most / 4))).find((n) => n >= most / 4);
  const x = (time) => right - ((end - time) / seconds) * (right - left);
  const y = (rate) => bottom - (rate / (4 * step)) * (bottom - top);
  for (let n = 0; n <= 4; n++) {
    add(svg, "line", { x1: left, x2: right, y1: y(n * step), y2: y(n * step), opacity: 0.4 });
    add(svg, "text", { x: left - 6, y: y(n * step) + 4, class: "end" }, (n * step).toLocaleString("en"));
    add(svg, "text", { x: x(end - (seconds * n) / 4), y: bottom + 18 }, n ? `-${Math.round((seconds * n) / 4)} s` : "now");
  }
  const band = (low, high, name) => {
    const outline = [...points.map((p) => [x(p.time), y(high(p))]), ...points.map((p) => [x(p.time), y(low(p))]).reverse()];
    add(svg, "polygon", { points: outline.join(" "), class: name });
  };
  band(() => 0, (p) => p.passed, "passed");
  band((p) => p.passed, (p) => p.passed + p.dropped, "blocked");
}
