// The buttons that carry an operator's commands, each with its dialog.

import { command, keepToken, read, readFile } from "./api.js";
import { confirm, field, toast } from "./dialog.js";
import { button, make } from "./dom.js";
import { duration, portName, senderName, someOf } from "./words.js";

const UNITS = { minutes: 60, hours: 3600, days: 86400 };
const FOR_GOOD = "until removed";

function changeButton(label, status, dialogOf) {
  const element = button(label, () => confirm(dialogOf()));
  element.disabled = status.isStale || !status.may_change;
  if (!status.may_change) element.title = "This needs the token";
  return element;
}

function said(answer, text) {
  return answer.saved ? text : `${text} It is not saved yet, so a restart could undo it.`;
}

// The fields that blocking and allowing share, and a function that reads them.
function termsOf({ subject = "", note = "" }, units) {
  const inputs = {
    subject: make("input", { value: subject, required: true, spellcheck: false }),
    amount: make("input", { type: "number", value: 1, min: 1, required: true }),
    unit: make("select", { ariaLabel: "Unit" }, ...units.map((unit) => make("option", {}, unit))),
    note: make("input", { value: note, maxLength: 200 }),
  };
  inputs.unit.value = units.includes(FOR_GOOD) ? FOR_GOOD : "hours";
  inputs.unit.onchange = () => (inputs.amount.disabled = inputs.unit.value === FOR_GOOD);
  inputs.unit.onchange();
  const fields = [
    !subject && field("Address or prefix", inputs.subject),
    field("For", inputs.amount, inputs.unit),
    field("Note", inputs.note),
  ];
  const values = () => ({
    subject: inputs.subject.value.trim(),
    seconds: inputs.amount.disabled ? null : inputs.amount.value * UNITS[inputs.unit.value],
    note: inputs.note.value,
  });
  return { fields, values };
}

export function blockButton(label, status, entry = {}) {
  return changeButton(label, status, () => {
    const { fields, values } = termsOf(entry, Object.keys(UNITS));
    const homes = status.topology.ports.filter((port) => port.addresses.includes(entry.subject));
    return {
      question: `Block ${entry.subject ?? "an address or a prefix"}?`,
      details: [
        "Every IP packet from it will be dropped, at each port where it is seen now or later.",
        homes.length && `That cuts off the host at ${someOf(homes.map(portName))}.`,
        ...fields,
      ],
      verb: "Block",
      async act() {
        const { subject, seconds, note } = values();
        const answer = await command("POST", "blocks", { address: subject, seconds, note });
        const isRefused = answer.blocks.some((block) => block.state === "failed");
        if (isRefused) return said(answer, `A switch has refused the rule against ${subject}.`);
        const where = answer.blocks.length ? "" : ", wherever it appears";
        return said(answer, `${subject} is blocked for ${duration(seconds)}${where}.`);
      },
    };
  });
}

export function allowButton(label, status, entry = {}) {
  return changeButton(label, status, () => {
    const { fields, values } = termsOf(entry, [...Object.keys(UNITS), FOR_GOOD]);
    const consent = make("input", { type: "checkbox" });
    const consentText = "End the manual blocks that lie within it";
    const consentField = make("label", { hidden: true }, consent, consentText);
    return {
      question: `Allow ${entry.subject ?? "an address or a prefix"}?`,
      details: [
        "Its blocks will be lifted. No flood from it, or spoofed as from it, will be stopped.",
        ...fields,
        consentField,
      ],
      verb: "Allow",
      async act() {
        const { subject, seconds, note } = values();
        const terms = { prefix: subject, seconds, note, end_manual_blocks: consent.checked };
        try {
          return said(await command("POST", "allowances", terms), `${subject} is allowed.`);
        } catch (error) {
          consentField.hidden &&= !error.message.includes("manual block");
          throw error;
        }
      },
    };
  });
}

// For a command that needs no fields.
function plainButton(verb, status, { question, details, method = "DELETE", path, done }) {
  const act = async () => said(await command(method, path), done);
  return changeButton(verb, status, () => ({ question, details, verb, act }));
}

function pardonNotice(status) {
  const time = duration(status.pardon_seconds);
  return `It is then pardoned: for ${time}, no new flood from it will be stopped.`;
}

export function liftButton(status, block) {
  if (block.manual) return removeBlockButton(status, block.source);
  const verb = block.state === "active" ? "Unblock" : "Dismiss";
  return plainButton(verb, status, {
    question: `${verb} ${senderName(block)}?`,
    details: [`This ends block ${block.id}, which covers ${block.drops}.`, pardonNotice(status)],
    path: `blocks/${block.id}`,
    done: `The block of ${senderName(block)} has ended.`,
  });
}

export function removeBlockButton(status, subject) {
  return changeButton("Unblock", status, () => ({
    question: `Unblock ${subject}?`,
    details: ["This ends all its blocks, at every port.", pardonNotice(status)],
    verb: "Unblock",
    async act() {
      const answer = await command("DELETE", `blocks/${subject}`);
      const left = [...new Set(answer.blocks.map((block) => block.source))];
      const caveat = `Done, but another manual block still covers ${someOf(left)}.`;
      return said(answer, left.length ? caveat : `${subject} is unblocked.`);
    },
  }));
}

export function approveButton(status, block) {
  return plainButton("Approve", status, {
    question: `Approve the block of ${senderName(block)}?`,
    details: [`Block ${block.id} covers ${block.drops}.`],
    method: "POST",
    path: `blocks/${block.id}/approve`,
    done: `The block of ${senderName(block)} is approved.`,
  });
}

export function disallowButton(status, prefix) {
  return plainButton("Remove", status, {
    question: `Remove ${prefix} from the allow-list?`,
    details: ["A flood from it will be stopped like any other."],
    path: `allowances/${prefix}`,
    done: `${prefix} is no longer allowed.`,
  });
}

export function endPardonButton(status, sender) {
  const where = sender.port ? `?switch=${sender.switch}&port=${sender.port}` : "";
  return plainButton("End pardon", status, {
    question: `End the pardon of ${senderName(sender)}?`,
    details: ["A flood from it will be stopped like any other."],
    path: `pardons/${sender.source}${where}`,
    done: `The pardon of ${senderName(sender)} has ended.`,
  });
}

export function dismissSwitchButton(status, id) {
  return plainButton("Dismiss", status, {
    question: `Stop warning of switch ${id}?`,
    details: ["Do this if it is not meant to come back."],
    path: `lost-switches/${id}`,
    done: `Switch ${id} is dismissed.`,
  });
}

export function packetsButton(block) {
  return button("Packets", async () => {
    try {
      const href = URL.createObjectURL(await readFile(`blocks/${block.id}/pcap`));
      make("a", { href, download: `block-${block.id}.pcap` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 10_000);
    } catch (error) {
      toast(`No packets: ${error.message}.`);
    }
  });
}

export function askForToken() {
  const input = make("input", { type: "password", required: true, autocomplete: "off" });
  confirm({
    question: "Enter the token",
    details: [
      "On the controller's machine, “sdn-guard status” prints a link that holds it.",
      field("Token or link", input),
    ],
    verb: "Continue",
    async act() {
      keepToken(input.value.trim().split("#token=").at(-1));
      const status = await read("status").catch((error) => {
        if (error.status !== 401) throw error;
      });
      if (!status?.may_change) throw new Error("that is not this controller's token");
      return "The token is accepted.";
    },
  });
}
