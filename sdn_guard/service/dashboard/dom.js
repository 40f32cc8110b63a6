// Building elements. Strings become text nodes, so nothing from the network is taken for markup.

export const byId = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export function draw(parent, tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

export const cell = (...children) => make("td", {}, ...children);
export const numberCell = (...children) => make("td", { className: "number" }, ...children);
export const buttonCell = (...buttons) => make("td", { className: "buttons" }, ...buttons);
export const aside = (text) => text && make("small", {}, text);
export const chip = (text, tone) => make("span", { className: `chip ${tone}` }, text);

export function keyed(key, element) {
  element.dataset.key = key;
  return element;
}

export const row = (key, ...cells) => keyed(key, make("tr", {}, ...cells));

// The second click of a double click lands on whatever the first has put under the pointer.
export const isRepeatedClick = (event) => event.detail > 1;

export function button(label, action) {
  const onclick = (event) => isRepeatedClick(event) || action();
  return make("button", { onclick }, label);
}

// Screen readers announce a live region whenever it is written to, even with the same text.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
