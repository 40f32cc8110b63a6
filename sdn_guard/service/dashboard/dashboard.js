// Asks the service for news once a second, and shows it. Without news, the page says so.

import { read, takeTokenFromLink } from "./api.js";
import { drawTraffic } from "./chart.js";
import { allowButton, askForToken, blockButton } from "./commands.js";
import { byId, keyed, make } from "./dom.js";
import { showNoNews, showSituation } from "./situation.js";
import { showRows } from "./steady.js";
import { loadList, setUpTabs, showList } from "./tabs.js";
import { capitalised, duration, moment } from "./words.js";

const REFRESH_SECONDS = 1;
// The controller reports once a second.
const STALE_SECONDS = 5;
let lastStatus = null;
let refreshesBegun = 0;
let latestShown = 0;

function showCommands(status) {
  const block = blockButton("Block an address", status);
  const allow = allowButton("Allow an address", status);
  const buttons = [status.mode !== "observe" && block, allow];
  const slots = buttons.map((each) => make("span", {}, each));
  showRows(byId("commands"), [keyed("commands", make("span", {}, ...slots))]);
}

function show(status) {
  byId("chart").classList.toggle("stale", Boolean(status.isStale));
  showCommands(status);
  showList(status);
}

function showFault(error) {
  const needsToken = error.status === 401;
  if (needsToken) {
    byId("sign-in").hidden = false;
    showNoNews("The token is needed", "From here, even reading needs the token.");
  } else if (lastStatus) {
    const explanation = `${capitalised(error.message)}. What is shown may no longer be true.`;
    showNoNews(`No news since ${moment(lastStatus.time)}`, explanation);
  } else {
    showNoNews("No news", `${capitalised(error.message)}.`);
  }
  if (lastStatus) show({ ...lastStatus, isStale: true });
}

async function refresh() {
  const turn = ++refreshesBegun;
  const isOvertaken = () => turn < latestShown;
  try {
    const status = await read("status");
    if (isOvertaken()) return;
    [lastStatus, latestShown] = [status, turn];
    byId("sign-in").hidden = status.may_change;
    const isSilent = status.age_seconds > STALE_SECONDS;
    if (!isSilent) showSituation(status);
    drawTraffic(byId("traffic"), status.traffic);
    await loadList(status);
    const silence = duration(status.age_seconds);
    if (isSilent) throw new Error(`the controller has been silent for ${silence}`);
    if (!isOvertaken()) show(status);
  } catch (error) {
    if (!isOvertaken()) showFault(error);
    if (error instanceof TypeError) reportError(error); // a fault of this page's own
  }
}

byId("sign-in").onclick = askForToken;
addEventListener("hashchange", takeTokenFromLink);
takeTokenFromLink();
setUpTabs();
addEventListener("outdated", refresh);
// A browser slows the timers of a tab that is out of sight.
document.addEventListener("visibilitychange", refresh);
for (;;) {
  await refresh();
  await new Promise((resume) => setTimeout(resume, REFRESH_SECONDS * 1000));
}
