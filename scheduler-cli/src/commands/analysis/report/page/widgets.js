// What both kinds of page are built from. Text reaches the page only as text nodes.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const main = document.querySelector("main");
const FONT = "12px system-ui, sans-serif";

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  // After Back, a browser would refill a control without telling the page.
  if (tag === "input" || tag === "select") made.autocomplete = "off";
  made.append(...children);
  return made;
}

// What the reader had chosen, if they have come back to the page, and what notes it for then.
const isReturn = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
const remembered = (isReturn && history.state) || {};
const remember = (choices) => history.replaceState(choices, "");

const faint = (text) => element("p", { className: "faint" }, text);
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

function add(tag, properties, ...children) {
  return main.appendChild(element(tag, properties, ...children));
}

function section(title, className, ...children) {
  return add("section", { className }, element("h2", {}, title), ...children);
}

function heading(title) {
  document.title = `${title} · ecost`;
  add("h1", {}, title);
}

function showTiles(box, facts) {
  box.replaceChildren(...facts.map(([label, figure, remark]) => {
    const parts = [faint(label), element("strong", {}, figure), faint(remark)];
    return element("div", { className: "tile" }, ...parts);
  }));
}

function showWarnings(box, warnings) {
  box.replaceChildren(...warnings.map((text) => element("p", {}, `Warning: ${text}`)));
}

function key(entries) {
  const entry = ([name, label]) => {
    const swatch = element("i", { style: `background: var(--${name})` });
    return element("span", {}, swatch, label);
  };
  return element("p", { className: "key faint" }, ...entries.map(entry));
}

// Figures

const digits = (value) => String(Number(value.toPrecision(3)));

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step * 0.9995 && unit < units.length - 1; unit++) value /= step;
  return `${value >= 1000 && value < 1e4 ? Math.round(value) : digits(value)} ${units[unit]}`;
}

const format = {
  whole: (value) => (value < 1e6 ? String(value) : format.count(value)),
  bytes: (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]),
  count: (value) => (value < 1e5 ? digits(value) : Number(digits(value)).toExponential().replace("+", "")),
  percent: (value) => `${Number((100 * value).toPrecision(value < 0.1 ? 2 : 3))}%`,
  ratio: (value) => `${value.toFixed(2)}×`,
  seconds(value) {
    if (value < 0) return `−${format.seconds(-value)}`;
    if (value === 0) return "0 s";
    if (value < 120) return scaled(value * 1e9, 1000, ["ns", "µs", "ms", "s"]);
    const [large, small, per, names] =
      value < 3600 ? [60, 1, 60, "ms"] : value < 172800 ? [3600, 60, 60, "hm"] : [86400, 3600, 24, "dh"];
    const whole = Math.round(value);
    const rest = Math.floor(whole / small) % per;
    const lead = `${format.whole(Math.floor(whole / large))}${names[0]}`;
    return rest && value < 1e9 ? `${lead} ${String(rest).padStart(2, "0")}${names[1]}` : lead;
  },
};

// A cell with more letters than this wraps.
const LONG_TEXT = 24;

// A table that sorts by any column and shows its rows a page at a time. A column is
// [title, value of a row, format]; one without a format holds text. Returns what sets the rows.
function table(box, columns, { sortBy = null, descending = true, page = 12 } = {}) {
  let rows = [];
  let shown = page;
  const collator = new Intl.Collator(undefined, { numeric: true });
  const className = (column) => (column[2] ? "number" : "");
  const heads = columns.map((column, index) => {
    const onclick = () => {
      descending = sortBy === index ? !descending : Boolean(column[2]);
      sortBy = index;
      draw();
    };
    return element("th", { className: className(column) }, element("button", { onclick }, column[0]));
  });
  const body = element("tbody");
  const more = element("button", { onclick: () => { shown *= 5; draw(); } });
  const head = element("thead", {}, element("tr", {}, ...heads));
  const list = element("table", { className: "list" }, head, body);
  box.append(element("div", { className: "scroll" }, list), element("p", {}, more));

  function sorted() {
    if (sortBy === null) return rows;
    const [, value, shape] = columns[sortBy];
    const order = shape ? (a, b) => (a > b) - (a < b) : collator.compare;
    const known = rows.filter((row) => value(row) != null);
    known.sort((a, b) => (descending ? -1 : 1) * order(value(a), value(b)));
    return known.concat(rows.filter((row) => value(row) == null));
  }

  function cell(row, column) {
    const value = column[1](row);
    const text = value == null ? "" : (column[2] ?? String)(value);
    return element("td", { className: text.length > LONG_TEXT ? "long" : className(column) }, text);
  }

  function draw() {
    heads.forEach((th, index) => {
      th.ariaSort = index !== sortBy ? null : descending ? "descending" : "ascending";
    });
    body.replaceChildren();
    for (const row of sorted().slice(0, shown)) {
      body.append(element("tr", {}, ...columns.map((column) => cell(row, column))));
    }
    more.hidden = rows.length <= shown;
    more.textContent = `Show more (${shown} of ${rows.length})`;
  }

  return (given) => { rows = given; draw(); };
}

// Charts

function axis(options) {
  const line = { stroke: () => colour("rule"), width: 1 };
  return { stroke: () => colour("faint"), grid: line, ticks: line, font: FONT, labelFont: FONT, ...options };
}

// A uPlot that follows its box's width and the colour scheme.
function chart(box, label, options, series) {
  const frame = box.appendChild(element("div", { className: "chart", role: "img", ariaLabel: label }));
  const plot = new uPlot({ width: frame.clientWidth, legend: { show: false }, ...options }, series, frame);
  const fit = () => plot.setSize({ width: frame.clientWidth, height: options.height });
  new ResizeObserver(() => frame.clientWidth && plot.width !== frame.clientWidth && fit()).observe(frame);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", fit);
  return plot;
}

// Runs `paint` with the canvas clipped to the plotting area.
function clipped(plot, paint) {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  Object.assign(ctx, { font: FONT.replace("12", 12 * uPlot.pxRatio), textAlign: "left", textBaseline: "middle" });
  paint(ctx, bbox);
  ctx.restore();
}
