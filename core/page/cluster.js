// The nodes, and the list of shuffles.
import {
  badge, count, duration, element, faint, gauge, groupLink, link, paragraph, progress, rate, remarks, section, size, table,
} from "./parts.js";

const NODES_PER_PAGE = 100, SHUFFLES_PER_PAGE = 50;
const TONES = { alive: "good", draining: "warn", silent: "bad", unmounted: "bad" };

function pager(query, argument, perPage, total) {
  const first = Number(query[argument] ?? 0), end = Math.min(first + perPage, total);
  if (first === 0 && end === total) return null;
  const previous = Math.max(Math.min(first, total) - perPage, 0);
  return element("p", { class: "pager" },
    first < end && faint(`${count(first + 1)} to ${count(end)} of ${count(total)}`),
    first > 0 && link({ ...query, [argument]: previous }, "Previous"),
    end < total && link({ ...query, [argument]: end }, "Next"));
}

function disk({ state, size: whole, free, error }) {
  if (error) return element("div", { class: "name" }, badge(state, "bad"), faint(error));
  const tone = state === "full" ? "bad" : free < whole / 10 ? "warn" : "";
  return gauge(whole - free, whole, state === "full" ? "full" : `${size(free)} free`, tone);
}

function nodeState(node) {
  const isLate = node.state === "silent" || (node.state === "alive" && node.unheard_ms > 5000);
  if (!isLate) return badge(node.state, TONES[node.state]);
  return node.state === "silent"
    ? badge(`silent for ${duration(node.unheard_ms)}`, "bad")
    : badge(`not heard for ${duration(node.unheard_ms)}`, "warn");
}

function nodes(status, query) {
  const vital = (show) => (node) => node.vitals && show(node.vitals);
  return section("nodes", ["Nodes ", faint(count(status.totals.nodes))],
    table(status.nodes, [
      ["Node", (node) => [node.address ?? node.id, " ", node.tracker && badge("tracker")], "name"],
      ["State", nodeState],
      ["Zone", (node) => node.zone],
      ["Disks", vital((vitals) => vitals.disks.map(disk))],
      ["Memory", vital(({ memory_used: used, memory_budget: budget }) => gauge(used, budget, `${size(used)} of ${size(budget)}`))],
      ["Stored", vital((vitals) => size(vitals.stored_bytes)), "number"],
      ["Tasks", (node) => count(node.running), "number"],
      ["Writing", vital((vitals) => rate(vitals.written_rate)), "number"],
      ["Fetching", vital((vitals) => rate(vitals.fetched_rate)), "number"],
      ["Serving", vital((vitals) => rate(vitals.served_rate)), "number"],
    ]),
    pager(query, "node_offset", NODES_PER_PAGE, status.totals.nodes));
}

const WORK_COLUMNS = [
  ["Running", (item) => item.running && count(item.running), "number"],
  ["Size", (item) => size(item.bytes), "number"],
];

function groups(status) {
  const more = status.group_count - status.groups.length;
  return section("groups", ["Owners and Spark applications ", faint(count(status.group_count))],
    table(status.groups, [
      ["Name", (group) => [groupLink(group), " ", group.application && badge("Spark")], "name"],
      ["Complete shuffles", (group) => gauge(group.complete, group.shuffles, `${count(group.complete)} of ${count(group.shuffles)}`)],
      ["Remarks", remarks],
      ...WORK_COLUMNS,
    ]),
    more > 0 && paragraph(faint(`${count(more)} more are left out. Search for one by its name.`)));
}

// A name that is not UTF-8 comes with \xHH in place of some bytes, and cannot be asked for so.
const shuffleLink = ({ id, name }) => link(name.includes("\\x") ? { id } : { shuffle: name }, name);

function shuffles(status, query) {
  const whose = query.application ?? (query.uid && (status.groups[0]?.owner ?? query.uid));
  const title = ["Shuffles", whose && ` of ${whose}`, query.search && ` with “${query.search}”`];
  return section("shuffles", [title, " ", faint(count(status.shuffle_count))],
    status.shuffles.length === 0 ? paragraph(faint("There are none.")) : table(status.shuffles, [
      ["Name", shuffleLink, "name"],
      ["Owner", (shuffle) => shuffle.owner],
      ["State", (shuffle) => shuffle.state],
      ["Maps", progress],
      ["Remarks", remarks],
      ...WORK_COLUMNS,
      ["Age", (shuffle) => duration(shuffle.age_ms), "number"],
    ]),
    pager(query, "offset", SHUFFLES_PER_PAGE, status.shuffle_count));
}

export function clusterView(status, query) {
  if (query.application || query.uid || query.search || Number(query.offset))
    return [paragraph(link({}, "← The whole cluster")), shuffles(status, query)];
  return [nodes(status, query), status.group_count > 1 && groups(status), shuffles(status, query)];
}
