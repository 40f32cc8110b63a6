// The packets that passed and that were dropped, stacked, over the last five minutes.

import { draw } from "./dom.js";
import { duration, whole } from "./words.js";

const LINES = 4;
// Seconds. Each is divided evenly by the axis's marks.
const SPANS = [20, 60, 120, 240, 360];

// The smallest of 1, 2, 3, 5, 10, 20… that is at least this much.
function roundedUp(amount) {
  const power = 10 ** Math.floor(Math.log10(amount));
  return [1, 2, 3, 5, 10].map((digit) => digit * power).find((step) => step >= amount);
}

export function drawTraffic(svg, points) {
  svg.replaceChildren();
  if (points.length < 2) return;
  const [left, right, top, bottom] = [58, svg.clientWidth - 16, 8, svg.clientHeight - 22];
  const end = points.at(-1).time;
  const span = SPANS.find((seconds) => seconds >= end - points[0].time) ?? SPANS.at(-1);
  const shown = points.filter((point) => point.time >= end - span);
  const passed = (point) => point.passed;
  const all = (point) => point.passed + point.dropped;
  const step = roundedUp(Math.max(10, ...shown.map(all)) / LINES);
  const x = (time) => right - ((end - time) / span) * (right - left);
  const y = (rate) => bottom - (rate / (LINES * step)) * (bottom - top);

  for (let line = 0; line <= LINES; line++) {
    const [rate, ago] = [line * step, (span * line) / LINES];
    draw(svg, "line", { x1: left, x2: right, y1: y(rate), y2: y(rate) });
    draw(svg, "text", { x: left - 6, y: y(rate) + 4, class: "end" }, whole(rate));
    const mark = { x: x(end - ago), y: bottom + 17, class: "middle" };
    if (line % 2 === 0) draw(svg, "text", mark, ago ? `${duration(ago)} ago` : "now");
  }
  const edge = (rateOf) => shown.map((point) => [x(point.time), y(rateOf(point))]);
  const band = (low, high) => [...edge(high), ...edge(low).reverse()].join(" ");
  draw(svg, "polygon", { points: band(() => 0, passed), class: "passed" });
  draw(svg, "polygon", { points: band(passed, all), class: "dropped" });
}
