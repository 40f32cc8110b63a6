// The tabs, and the search, filter and pages of the list that is open.

import { byId, make, setText } from "./dom.js";
import { LISTS, PAGE } from "./lists.js";
import { drawMap } from "./map.js";
import { showRows } from "./steady.js";
import { capitalised, whole } from "./words.js";

const [search, filter, rows] = ["search", "filter", "rows"].map(byId);
let list = LISTS[0];
let positions = []; // of each page after the first, as far as the one that is open
let page = null;
let shownQuery = null;
let isTurning = false; // another page has been asked for, and `page` is still the old one
let latestLoad = 0;

const askForRefresh = () => dispatchEvent(new Event("outdated"));

function query() {
  return {
    search: list.isUnsearched ? "" : search.value,
    position: positions.at(-1),
    ...(list.filter && { [list.filter.name]: filter.value }),
  };
}

function open(chosen) {
  [list, page] = [chosen, null];
  for (const tab of byId("tabs").children) tab.ariaCurrent = tab.textContent === list.name;
  const choices = list.filter?.choices ?? [];
  filter.replaceChildren(...choices.map(([value, text]) => make("option", { value }, text)));
  filter.hidden = !list.filter;
  search.disabled = Boolean(list.isUnsearched);
  byId("pager").hidden = search.disabled;
  byId("map").hidden = !list.isMap;
  byId("table").hidden = true;
  byId("table").dataset.list = list.name;
  byId("empty").textContent = "";
  byId("columns").replaceChildren(...(list.columns ?? []).map((name) => make("th", {}, name)));
  rows.replaceChildren();
  turnTo([]);
}

function turnTo(newPositions) {
  positions = newPositions;
  isTurning = true;
  byId("previous").disabled = byId("next").disabled = true;
  latestLoad++;
  askForRefresh();
}

function labelled(row) {
  // A narrow screen has no column headings, and shows these.
  list.columns.forEach((name, at) => (row.children[at].dataset.label = name));
  return row;
}

function showPager() {
  if (isTurning) return;
  const first = positions.length * PAGE;
  const range = `${whole(first + 1)}–${whole(first + page.items.length)}`;
  const text = page.total === undefined ? range : `${range} of ${whole(page.total)}`;
  setText(byId("page"), page.items.length ? text : "");
  byId("previous").disabled = !positions.length;
  byId("next").disabled = !page.position;
}

function whyEmpty() {
  if (page.fault) return "";
  const isNarrowed = query().search.trim() || filter.selectedIndex > 0;
  return isNarrowed ? "Nothing matches." : (list.empty ?? "");
}

// Shows the page that was loaded last.
export function showList(status) {
  if (!page) return;
  const known = { ...status, isStale: status.isStale || Boolean(page.fault) };
  setText(byId("hint"), page.fault ? capitalised(`${page.fault}.`) : list.hint(status));
  byId("lists").classList.toggle("stale", known.isStale);
  showRows(rows, page.items.map((item) => labelled(list.row(item, known))));
  byId("table").hidden = !rows.children.length;
  setText(byId("empty"), page.items.length ? "" : whyEmpty());
  showPager();
  if (list.isMap) drawMap(byId("map"), status);
}

export async function loadList(status) {
  const [thisLoad, asked] = [++latestLoad, query()];
  const isAsBefore = () => page && JSON.stringify(asked) === shownQuery;
  let loaded;
  try {
    loaded = await list.load(asked, status);
  } catch (error) {
    loaded = { ...(isAsBefore() ? page : { items: [] }), fault: error.message };
  }
  if (thisLoad !== latestLoad) return;
  const isPastTheEnd = positions.length && !loaded.items.length && !loaded.fault;
  if (isPastTheEnd) return turnTo(positions.slice(0, -1));
  if (!isAsBefore()) rows.replaceChildren();
  [page, shownQuery, isTurning] = [loaded, JSON.stringify(asked), false];
}

export function setUpTabs() {
  const tab = (each) => make("button", { onclick: () => open(each) }, each.name);
  byId("tabs").append(...LISTS.map(tab));
  byId("previous").onclick = () => turnTo(positions.slice(0, -1));
  byId("next").onclick = () => turnTo([...positions, page.position]);
  search.oninput = filter.onchange = () => turnTo([]);
  open(list);
}
