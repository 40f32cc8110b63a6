// The list of hosts: who is behind each edge port, and how it stands.

import * as commands from "./commands.js";
import { aside, buttonCell, cell, chip, make, row } from "./dom.js";
import { counted, portName, whole } from "./words.js";

export function isFlooding(host, status) {
  return status.floods.some((flood) => portName(flood) === portName(host));
}

export function isUnderAttack(host, status) {
  return host.addresses.some((each) => status.victims.includes(each));
}

export function hostRow(host, status) {
  const [address, ...others] = host.addresses;
  const moreMacs = host.mac_count - host.macs.length;
  const sentFrom = host.unconfirmed.join(", ");
  const entry = address && { subject: address };
  return row(
    portName(host),
    cell(
      address ? make("b", {}, address) : "Address not known yet",
      aside(others.join(", ")),
      aside(sentFrom && `has sent as ${sentFrom}, which it has not confirmed`),
    ),
    cell(host.name, aside(portName(host))),
    cell(host.macs.join(", "), aside(moreMacs && `and ${whole(moreMacs)} more`)),
    cell(
      isUnderAttack(host, status) && chip("under attack", "warning"),
      isFlooding(host, status) && chip("flooding", "alarm"),
      host.blocks && chip(counted(host.blocks, "block"), "active"),
      host.shared && chip("several sources", "plain"),
    ),
    buttonCell(
      entry && status.mode !== "observe" && commands.blockButton("Block address", status, entry),
      entry && commands.allowButton("Allow", status, entry),
    ),
  );
}
