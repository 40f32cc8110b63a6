// Every change is confirmed in a dialog, which names what it acts on and shows any refusal.

import { byId, isRepeatedClick, make } from "./dom.js";
import { capitalised } from "./words.js";

const TOAST_SECONDS = 6;
let toastTimer;

export function toast(text) {
  Object.assign(byId("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").hidden = true), TOAST_SECONDS * 1000);
}

export const field = (label, ...inputs) => make("label", {}, make("span", {}, label), ...inputs);

// `details` are sentences and fields. `act` gives a sentence that says what was done, or throws.
export function confirm({ question, details, verb, act }) {
  const [dialog, form, refusal] = ["dialog", "form", "refusal"].map(byId);
  const paragraph = (detail) => (typeof detail === "string" ? make("p", {}, detail) : detail);
  byId("question").textContent = question;
  byId("details").replaceChildren(...details.filter(Boolean).map(paragraph));
  Object.assign(byId("confirm"), { textContent: verb, disabled: false });
  refusal.textContent = "";

  async function submit(event) {
    event.preventDefault();
    // A slow answer may come after this dialog was cancelled, and another one opened.
    const isStillOpen = () => dialog.open && form.onsubmit === submit;
    byId("confirm").disabled = true;
    try {
      toast(await act());
      if (isStillOpen()) dialog.close();
    } catch (error) {
      const text = capitalised(`${error.message}.`);
      if (isStillOpen()) {
        refusal.textContent = text;
        byId("confirm").disabled = false;
      } else {
        toast(text);
      }
    }
    dispatchEvent(new Event("outdated"));
  }

  form.onsubmit = submit;
  dialog.showModal();
}

byId("cancel").onclick = (event) => isRepeatedClick(event) || byId("dialog").close();
byId("confirm").onclick = (event) => {
  if (isRepeatedClick(event)) event.preventDefault();
};
