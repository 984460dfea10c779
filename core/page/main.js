// Asks for the status again and again, and shows it. What follows # in the address is the query.
import { clusterView } from "./cluster.js";
import { element, faint, link, paragraph, plural, sentence, size } from "./parts.js";
import { shuffleView } from "./shuffle.js";

const REFRESH_MS = 2000, PATIENCE_MS = 6000, TYPING_MS = 250;
const [view, verdict, source, search] = ["view", "verdict", "source", "search"].map((id) => document.getElementById(id));
let timer, latest = 0, shownAt = null;

const currentQuery = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// Changes only what differs, so that a refresh keeps the focus, a selection and a tooltip.
function update(shown, wanted) {
  const children = [...wanted.childNodes];
  while (shown.childNodes.length > children.length) shown.lastChild.remove();
  children.forEach((child, index) => {
    const old = shown.childNodes[index];
    if (!old) shown.append(child);
    else if (old.nodeType === Node.ELEMENT_NODE && old.cloneNode().isEqualNode(child.cloneNode())) update(old, child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
}

const fill = (shown, ...children) => update(shown, element("div", {}, children));

function announce(tone, headline, ...rest) {
  verdict.className = tone;
  fill(verdict, element("strong", {}, headline), " ", rest);
}

function announceSilence(headline) {
  view.classList.add("stale");
  announce("bad", headline, shownAt && `What is shown is from ${shownAt.toLocaleTimeString()}. `, "Trying again.");
}

function show(status, query) {
  fill(source, `${status.version} on ${status.address}`);
  if (!status.tracker_answers) return announceSilence("The tracker does not answer.");
  const { nodes, shuffles, stored_bytes: stored } = status.totals;
  announce(status.well ? "good" : "bad", status.well ? "The cluster is well." : "The cluster needs attention.",
    status.problems.map((problem) => `${sentence(problem)} `),
    faint(`${plural(nodes, "node")}, ${plural(shuffles, "shuffle")}, ${size(stored)} stored.`));
  fill(view, status.shuffle ? shuffleView(status) : clusterView(status, query));
  document.title = status.shuffle ? `${status.shuffle.name} – shufflefs` : "shufflefs";
  view.classList.remove("stale");
  shownAt = new Date();
}

function showRefusal(code, text) {
  const headline = { 401: "The password is no longer accepted.", 404: "There is no such shuffle." }[code];
  announce("warn", headline ?? "The node refuses.", code === 401 ? "Load the page again." : !headline && text);
  fill(view, paragraph(link({}, "← The whole cluster")));
  view.classList.remove("stale");
  shownAt = null;
}

async function ask(query) {
  // fetch refuses an address with a password in it, which the page's own may have.
  const address = new URL(`v1/status?${new URLSearchParams(query)}`, location.origin + location.pathname);
  try {
    const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
    return response.ok ? { status: await response.json() } : { code: response.status, text: await response.text() };
  } catch {
    return {};
  }
}

async function refresh() {
  clearTimeout(timer);
  if (document.hidden && latest > 0) return;
  const mine = ++latest, query = currentQuery();
  const { status, code, text } = await ask(query);
  if (mine !== latest) return;
  if (code !== 401) timer = setTimeout(refresh, REFRESH_MS);
  if (status) show(status, query);
  else if (code) showRefusal(code, text);
  else announceSilence("This node does not answer.");
}

function navigate() {
  if (document.activeElement !== search) search.value = currentQuery().search ?? "";
  shownAt = null;
  fill(view);
  refresh();
}

search.addEventListener("input", () => {
  history.replaceState(null, "", `#${new URLSearchParams(search.value ? { search: search.value } : {})}`);
  clearTimeout(timer);
  latest++;
  timer = setTimeout(refresh, TYPING_MS);
});
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", refresh);
navigate();
