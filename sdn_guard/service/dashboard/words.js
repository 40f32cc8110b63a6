// Numbers, times and names, as the page writes them.

export const whole = (number) => Math.round(number).toLocaleString("en");

export function counted(number, noun, plural = `${noun}s`) {
  return `${whole(number)} ${number === 1 ? noun : plural}`;
}

// Such as "45 s", "9 min 58 s" or "23 h 59 min".
export function duration(seconds) {
  const total = Math.max(Math.round(seconds), 0);
  const parts = [
    [Math.floor(total / 86400), "d"],
    [Math.floor(total / 3600) % 24, "h"],
    [Math.floor(total / 60) % 60, "min"],
    [total % 60, "s"],
  ];
  const first = parts.findIndex(([amount]) => amount);
  if (first < 0) return "0 s";
  const largest = parts.slice(first, first + 2).filter(([amount]) => amount);
  return largest.map((part) => part.join(" ")).join(" ");
}

// Swedish writes dates and times as ISO 8601 does.
export const dateAndTime = (seconds) => new Date(seconds * 1000).toLocaleString("sv");

// The date is left out if it is today's.
export function moment(seconds) {
  const today = new Date().toLocaleDateString("sv");
  return dateAndTime(seconds).replace(`${today} `, "");
}

export function someOf(names, most = 3) {
  const shown = names.slice(0, most).join(", ");
  return names.length > most ? `${shown} and ${whole(names.length - most)} more` : shown;
}

export const sourceName = (source) => (source === "any" ? "untracked sources" : source);
export const victimName = (victim) => (victim === "any" ? "many hosts" : victim);
export const portName = (at) => (at.port ? `switch ${at.switch} port ${at.port}` : "every port");
export const senderName = (sender) => `${sourceName(sender.source)} at ${portName(sender)}`;
export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
