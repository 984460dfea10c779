// One shuffle: why it is not finished, and where its skew is.
import {
  badge, count, duration, element, faint, groupLink, link, paragraph, percent, plural, progress, rate, remarks, section,
  sentence, size, table,
} from "./parts.js";

const LEAST_SKEW = 2;

const leftOut = (shown, all) => all > shown && paragraph(faint(`${count(all - shown)} more are left out.`));

function summary(shuffle) {
  const facts = `${size(shuffle.bytes)} in ${plural(shuffle.partitions, "partition")}, ` +
    `${plural(shuffle.replicas, "replica")}, made ${duration(shuffle.age_ms)} ago by `;
  return element("section", { id: "summary" },
    element("h1", {}, shuffle.name),
    paragraph(faint(facts, groupLink(shuffle))),
    paragraph(progress(shuffle, " maps committed")),
    paragraph(element("strong", {}, shuffle.state === "complete" ? "It is complete. " : "It is not finished. "), remarks(shuffle)),
    shuffle.holdups.length > 0 && element("ul", {}, shuffle.holdups.map((text) => element("li", {}, sentence(text)))),
    shuffle.shown === "counts" && paragraph(faint("It is private, so only the cluster's secret shows more.")));
}

function tasks(shuffle) {
  const measured = (show) => (task) => task.age_ms !== null && show(task);
  const pace = (task) => task.stalled ? badge(`no input for ${duration(task.idle_ms)}`, "warn") : rate(task.rate);
  return shuffle.tasks.length > 0 && section("tasks", ["Running tasks ", faint(count(Math.max(shuffle.running, shuffle.tasks.length)))],
    table(shuffle.tasks, [
      ["Map or draft", (task) => task.name, "name"],
      ["Node", (task) => task.address ?? task.node, "name"],
      ["Age", measured((task) => duration(task.age_ms)), "number"],
      ["Written", measured((task) => size(task.bytes)), "number"],
      ["Rate", measured(pace), "number"],
    ]),
    leftOut(shuffle.tasks.length, shuffle.running));
}

function notes(id, title, items, total, isGist) {
  return total > 0 && section(id, [title, " ", faint(count(total))],
    table(items, [["Map", (item) => item.map, "name brief"], ["Why", (item) => item.message, "name"]]),
    leftOut(new Set(items.map((item) => item.map)).size, total),
    isGist && paragraph(faint("Messages can quote records, so the view token gets their gist. shufflefs status has them in full.")));
}

// A bar is as high as the largest partition in its range, so one hot key is never averaged away.
function chart({ peaks, peaks_at: peaksAt, sums, step, largest }, partitions, mean) {
  const top = largest[0].bytes;
  const height = (bytes) => ({ height: bytes ? `max(2px, ${percent(bytes, top)})` : "0" });
  const bars = peaks.map((peak, index) => {
    const first = index * step, width = Math.min(step, partitions - first);
    const range = step > 1 ? `Partitions ${first} to ${first + width - 1}. The largest is ${peaksAt[index]}` : `Partition ${first}`;
    const isHot = peak >= LEAST_SKEW * mean && peak >= top / 2;
    return element("div", { class: isHot ? "bar bad" : "bar", title: peak ? `${range}: ${size(peak)}` : "Empty" },
      element("span", { class: "peak", style: height(peak) }),
      element("span", { class: "mean", style: height(step === 1 && isHot ? mean : sums[index] / width) }));
  });
  return [
    element("div", { class: "axis" }, size(top)),
    element("div", { class: "chart", role: "img", "aria-label": "Partition sizes; the largest are listed below" },
      bars, element("div", { class: "level", style: { bottom: percent(mean, top) } })),
    element("div", { class: "axis" }, [0, partitions > 2 && Math.floor(partitions / 2), partitions > 1 && partitions - 1]
      .map((number) => number !== false && faint(String(number)))),
    paragraph(faint(`The dashed line is the mean, ${size(mean)}. `,
      step > 1 && `Each bar covers ${count(step)} partitions: it is as high as their largest, and solid up to their mean.`)),
  ];
}

function sizes({ sizes: outline, partitions }) {
  const titled = (...children) => section("sizes", "Partition sizes", children);
  if (!outline)
    return titled(paragraph(faint("They have to be counted again, after a restart of the tracker or the removal of a map. shufflefs status on the shuffle does that.")));
  if (outline.bytes === 0) return titled(paragraph(faint("There are no records yet.")));
  const mean = outline.bytes / partitions, [first] = outline.largest, skew = first.bytes / mean;
  const times = (bytes) => (bytes / mean).toLocaleString("en", { maximumFractionDigits: 1 });
  return titled(
    paragraph(skew >= LEAST_SKEW ? badge("skewed", "bad") : badge("even", "good"),
      ` The largest, partition ${first.partition}, is ${times(first.bytes)} times the mean. `,
      first.bytes >= outline.bytes / 100 && `It holds ${percent(first.bytes, outline.bytes)} of the bytes. `,
      outline.filled < partitions && `Empty partitions: ${count(partitions - outline.filled)}.`),
    chart(outline, partitions, mean),
    table(outline.largest.slice(0, 5), [
      ["Largest", (each) => `Partition ${each.partition}`],
      ["Size", (each) => size(each.bytes), "number"],
      ["Records", (each) => each.records && count(each.records), "number"],
      ["Times the mean", (each) => times(each.bytes), "number"],
    ]));
}

export function shuffleView({ shuffle }) {
  const isGist = shuffle.shown === "gist";
  const details = shuffle.shown === "counts" ? [] : [
    tasks(shuffle),
    notes("lost", "Lost maps", shuffle.lost_maps, shuffle.lost),
    notes("failed", "Failed maps", shuffle.failed_maps, shuffle.failed, isGist),
    notes("under-replicated", "Under-replicated maps", shuffle.under_replicated_maps, shuffle.under_replicated),
    sizes(shuffle),
    notes("warnings", "Maps with warnings", shuffle.warnings, shuffle.warned, isGist),
  ];
  return [paragraph(link({}, "← The whole cluster")), summary(shuffle), details];
}
