// The list of blocks: whom each stops, which packets, why, and for how long.

import * as commands from "./commands.js";
import { aside, buttonCell, cell, chip, make, numberCell, row } from "./dom.js";
import { duration, moment, portName, someOf, sourceName, whole } from "./words.js";

const ACTIONS = { limit: "Limiting", drop: "Dropping", meter: "Rate limit" };

function stateOf(block, isUnknown) {
  if (block.state === "expired") return chip("Ended", "plain");
  if (isUnknown) return chip("Unknown", "unknown");
  if (block.state === "active") return chip(ACTIONS[block.action], "active");
  if (block.state === "failed") return chip("Failed", "alarm");
  if (block.state === "observed") return chip("Observed", "warning");
  return chip(block.awaits_approval ? "Proposed" : "Pending", "warning");
}

// A source address may be spoofed, and the port cannot be.
function whoIsBehind(block, status) {
  const port = status.topology.ports.find((each) => portName(each) === portName(block));
  const isAnother = port?.addresses.length && !port.addresses.includes(block.source);
  const owner = isAnother && `this port's own address is ${someOf(port.addresses, 1)}`;
  return [portName(block), port?.name, owner].map(aside);
}

// The reason begins with the sender, and ends with the model's conditions in brackets.
function reasonOf(block) {
  const text = block.reason.replace(/^.*? at switch \d+ port \d+: /, "");
  const at = block.conditions.length ? text.lastIndexOf(` (${block.conditions[0].feature} `) : -1;
  return at < 0 ? [text] : [text.slice(0, at), make("code", {}, text.slice(at + 2, -1))];
}

function timeOf(block, isUnknown) {
  const since = aside(`since ${moment(block.since)}`);
  if (block.state === "expired") return [`ended ${moment(block.until)}`, since];
  return [!isUnknown && `${duration(block.seconds_left)} left`, since];
}

function droppedBy(block) {
  if (block.action === "meter") return aside("not counted");
  return whole(block.packets_dropped);
}

function buttonsOf(block, status) {
  const isOver = block.state === "expired";
  const hasIpAddress = block.source !== "any" && block.attack !== "non-IP";
  const entry = hasIpAddress && { subject: block.source };
  const mayBlockAll = entry && (isOver || !block.manual) && status.mode !== "observe";
  return [
    block.awaits_approval && commands.approveButton(status, block),
    !isOver && commands.liftButton(status, block),
    mayBlockAll && commands.blockButton("Block address", status, entry),
    entry && commands.allowButton("Allow", status, entry),
    block.has_sample && commands.packetsButton(block),
  ];
}

export function blockRow(block, status) {
  const isAway = !status.topology.switches.includes(block.switch);
  const isUnknown = block.state !== "expired" && (status.isStale || isAway);
  const doubt = status.isStale ? "When last heard: " : "Its switch is not connected. Before: ";
  return row(
    block.id,
    cell(stateOf(block, isUnknown), aside(`id ${block.id}`)),
    cell(make("b", {}, sourceName(block.source)), ...whoIsBehind(block, status)),
    cell(isUnknown && doubt, block.effect),
    cell(...reasonOf(block)),
    numberCell(...timeOf(block, isUnknown)),
    numberCell(droppedBy(block)),
    buttonCell(...buttonsOf(block, status)),
  );
}
