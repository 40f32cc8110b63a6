// Refresh a list without moving any row from under the pointer.

// A list that is held for long is put in order after all, once it has this many rows.
const MOST_HELD_ROWS = 200;

// Only the parts that changed are replaced, so that a click or a selection survives.
function update(shown, fresh) {
  shown.className = fresh.className;
  [...fresh.children].forEach((part, at) => {
    if (!part.isEqualNode(shown.children[at])) shown.children[at].replaceWith(part);
  });
}

// While the pointer or the keyboard is in the list, rows keep their places and their heights:
// a new one goes last, and one that has gone leaves a gap.
function showInPlace(list, rows) {
  const unplaced = new Map(rows.map((row) => [row.dataset.key, row]));
  const heights = [...list.children].map((shown) => shown.getBoundingClientRect().height);
  [...list.children].forEach((shown, at) => {
    const fresh = unplaced.get(shown.dataset.key);
    unplaced.delete(shown.dataset.key);
    shown.style.height = `${heights[at]}px`;
    if (fresh) update(shown, fresh);
    else shown.classList.add("gone");
  });
  list.append(...unplaced.values());
}

function showInOrder(list, rows) {
  const earlier = new Map([...list.children].map((shown) => [shown.dataset.key, shown]));
  rows.forEach((fresh, at) => {
    const shown = earlier.get(fresh.dataset.key) ?? fresh;
    if (shown !== fresh) update(shown, fresh);
    shown.style.height = "";
    if (list.children[at] !== shown) list.insertBefore(shown, list.children[at] ?? null);
  });
  while (list.children.length > rows.length) list.lastChild.remove();
}

// Each row needs a key. A list without buttons is never held, since no click can go astray.
export function showRows(list, rows) {
  const isInUse = list.matches(":hover, :has(:focus-visible)");
  const mayHold = list.querySelector("button:enabled") && list.children.length < MOST_HELD_ROWS;
  if (isInUse && mayHold) showInPlace(list, rows);
  else showInOrder(list, rows);
}
