// What the views are built from. Strings only ever become text nodes, so nothing needs escaping.

export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    // The content policy forbids the attribute, but not the property.
    if (name === "style") Object.assign(made.style, value);
    else if (value) made.setAttribute(name, value);
  }
  made.append(...children.flat(Infinity).filter(Boolean));
  return made;
}

export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (part, whole) => `${whole ? Math.min((100 * part) / whole, 100).toFixed(1) : 0}%`;

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 1024; unit++) bytes /= 1024;
  return `${bytes.toFixed(bytes >= 100 || (!unit && Number.isInteger(bytes)) ? 0 : 1)} ${units[unit]}`;
}

export const rate = (bytes) => `${size(bytes)}/s`;

export function duration(milliseconds) {
  const seconds = Math.floor(milliseconds / 1000);
  const [unit, length] = [["d", 86400], ["h", 3600], ["min", 60]].find(([, each]) => seconds >= 2 * each) ?? ["s", 1];
  return `${Math.floor(seconds / length)} ${unit}`;
}

export const faint = (...children) => element("span", { class: "faint" }, children);
export const paragraph = (...children) => element("p", {}, children);
export const badge = (text, tone = "") => element("span", { class: `badge ${tone}` }, text);
export const link = (query, text) => element("a", { href: `#${new URLSearchParams(query)}` }, text);
export const section = (id, title, ...children) => element("section", { id }, element("h2", {}, title), children);
export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

export function gauge(part, whole, text, tone = "") {
  const filling = element("span", { style: { width: percent(part, whole) } });
  return element("span", { class: `gauge ${tone}` }, element("span", { class: "track" }, filling), text);
}

// A column is [heading, function from an item to its cell, class].
export function table(items, columns) {
  const headings = columns.map(([heading, , kind]) => element("th", { class: kind }, heading));
  const cells = (item) =>
    columns.map(([heading, cell, kind]) => element("td", { class: kind, "data-heading": heading }, cell(item)));
  return element("table", {},
    element("thead", {}, element("tr", {}, headings)),
    element("tbody", {}, items.map((item) => element("tr", {}, cells(item)))));
}

export function progress(shuffle, noun = "") {
  const done = shuffle.maps_committed, expected = shuffle.maps_expected;
  const tone = { complete: "good", degraded: "bad" }[shuffle.state];
  if (expected) return gauge(done, expected, `${count(done)} of ${count(expected)}${noun}`, tone);
  return shuffle.state === "open" ? gauge(0, 1, `${count(done)}${noun}, not sealed`) : gauge(1, 1, count(done) + noun, tone);
}

// Of a shuffle or a group.
export const remarks = (item) => [
  item.lost && badge(`${count(item.lost)} lost`, "bad"),
  item.failed && badge(`${count(item.failed)} failed`, "bad"),
  item.stalled && badge("stalled", "warn"),
  item.under_replicated && badge(`${count(item.under_replicated)} under-replicated`, "warn"),
  item.warned && badge(`${count(item.warned)} with warnings`, "warn"),
  item.private && badge("private"),
];

export const groupLink = (item) =>
  item.application ? link({ application: item.application }, item.application) : link({ uid: item.uid }, item.owner);
