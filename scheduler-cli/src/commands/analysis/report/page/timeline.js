// The page of a plan or a run.

// Up to this many tasks each get a row, with the plan above what happened.
const MOST_NAMED_ROWS = 40;
const isRun = data.actual !== null;
const critical = new Set(data.path.map(({ task, start }) => `${task} ${start}`));
const bars = (gantt, isPlan) =>
  gantt.bars.map((bar) => ({ ...bar, isPlan, isCritical: critical.has(`${bar.task} ${bar.start}`) }));
const planned = bars(data.planned, true);
const actual = isRun ? bars(data.actual, false) : [];
const lastEnd = planned.concat(actual).reduce((last, bar) => Math.max(last, bar.end), 0) || 1;
const isSmall = data.tasks.length <= MOST_NAMED_ROWS;
const zoom = sharedZoom(lastEnd);
const shortTask = shortener(data.tasks.map(({ id }) => id));
const shortResource = shortener(new Set(data.tasks.map(({ resource }) => resource)));

const ruler = Object.assign(element("canvas").getContext("2d"), { font: FONT });
const widest = (texts) => [...new Set(texts)].reduce((most, text) => Math.max(most, ruler.measureText(text).width), 0);
const GUTTER_SHARE = 0.3;
const nameWidth = isSmall ? widest(data.tasks.map(({ id }) => id)) : 0;
// A name that is too long to stand beside its bar gets a line above it.
const namesAreAbove = nameWidth + 16 > GUTTER_SHARE * (main.clientWidth - 30);
// All charts leave the same room for labels, so that their times line up.
const labelWidth = Math.max(widest(data.tasks.map(({ resource }) => resource)), namesAreAbove ? 0 : nameWidth);

const filter = element("input", { type: "search", placeholder: "Filter by name, resource or state", ariaLabel: "Filter the tasks" });
// The indices of the tasks that the filter matches, unless it is empty.
let matches = null;

function barColour(bar) {
  if (bar.isPlan && isRun) return "grey";
  return bar.failed ? "purple" : bar.isCritical ? "orange" : "blue";
}

function describe(bar) {
  const { id, note } = data.tasks[bar.task];
  const verb = bar.isPlan ? "planned" : bar.failed ? "did not succeed" : "ran";
  const [length, start] = [bar.end - bar.start, bar.start].map(format.seconds);
  return `${id}: ${verb}, ${length} from ${start}${note ? ` (${note})` : ""}`;
}

// Each bar has `top` and `bottom` in rows. Failures, the critical path and what the filter matches
// are painted last, so that they show even where bars are thinner than a pixel.
function paintBars(plot, shapes, withNames) {
  clipped(plot, (ctx, box) => {
    const ratio = uPlot.pxRatio;
    const { min, max } = plot.scales.x;
    const layers = ["grey", "blue", "orange", "purple"];
    const [fills, card, ink] = [layers.map(colour), colour("card"), colour("ink")];
    const layer = (bar) => layers.indexOf(barColour(bar)) + (matches?.has(bar.task) ? layers.length : 0);
    Object.assign(ctx, { strokeStyle: ink, lineWidth: 1.5 * ratio });
    for (const bar of shapes.filter(({ start, end }) => start <= max && min <= end).sort((a, b) => layer(a) - layer(b))) {
      const isMatch = matches?.has(bar.task);
      const least = (isMatch || bar.failed ? 5 : bar.isCritical ? 2 : 0.5) * ratio;
      const [from, right] = [Math.max(bar.start, min), Math.min(bar.end, max)].map((time) => plot.valToPos(time, "x", true));
      const [top, bottom] = [bar.top, bar.bottom].map((row) => plot.valToPos(row, "y", true));
      const width = Math.max(right - from - (right - from > 4 * ratio ? ratio : 0), least);
      const left = Math.min(from, box.left + box.width - width);
      ctx.globalAlpha = matches && !isMatch ? 0.2 : 1;
      ctx.fillStyle = fills[layer(bar) % layers.length];
      ctx.fillRect(left, top, width, Math.max(bottom - top, least));
      if (isMatch) ctx.strokeRect(left, top, width, Math.max(bottom - top, least));
      if (withNames && width > 40 * ratio && bottom - top > 13 * ratio) {
        ctx.fillStyle = card;
        ctx.fillText(shortTask(ctx, data.tasks[bar.task].id, width - 6 * ratio), left + 3 * ratio, (top + bottom) / 2);
      }
    }
  });
}

// Writes each label beside its rows, or at their top, leaving out those that would overlap.
function paintLabels(plot, { labels, shorten, areAbove }) {
  const { ctx, bbox } = plot;
  const ratio = uPlot.pxRatio;
  const [x, room] = areAbove ? [0, ctx.canvas.width] : [bbox.left - 8 * ratio, bbox.left - 10 * ratio];
  ctx.save();
  Object.assign(ctx, { font: FONT.replace("12", 12 * ratio), textAlign: areAbove ? "left" : "right", textBaseline: "middle" });
  let lastY = -Infinity;
  for (const { text, from, to } of labels) {
    const top = plot.valToPos(from, "y", true);
    const y = areAbove ? top + 10 * ratio : plot.valToPos((from + to) / 2, "y", true);
    if (y - lastY < 14 * ratio) continue;
    lastY = y;
    ctx.fillStyle = colour("ink");
    ctx.fillText(shorten(ctx, text, room), x, y);
    ctx.fillStyle = colour("rule");
    ctx.fillRect(0, Math.round(top), bbox.left + bbox.width, 1);
  }
  ctx.restore();
}

// Steps of time that make round labels.
const TIME_STEPS = [
  ...[1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 1].flatMap((unit) => [unit, 2 * unit, 5 * unit]),
  10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400, 21600, 43200,
  ...[1, 10, 100, 1e3, 1e4, 1e5].flatMap((days) => [1, 2, 5].map((step) => step * days * 86400)),
];

// Labels in the unit of the step, so that neighbours differ however far the chart is zoomed.
function timeLabels(_plot, ticks, _axis, _room, step) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [0.01, "s", 1], [0, "ms", 1e-3]];
  const [least, name, size = least] = units.find(([from]) => step >= from);
  return ticks.map((tick) => `${Number((tick / size).toPrecision(9))} ${name}`);
}

function gantt(box, title, layout) {
  const { shapes, rows, rowHeight, withNames } = layout;
  const readout = element("p", { className: "readout" });
  box.append(element("h3", {}, title));
  const gutter = (plot) => Math.min(16 + labelWidth, plot.width * GUTTER_SHARE);
  const point = (plot) => {
    const { left, top } = plot.cursor;
    const [from, to] = [left - 2, left + 2].map((x) => plot.posToVal(x, "x"));
    const [above, below] = [top - 1, top + 1].map((y) => plot.posToVal(y, "y"));
    const isUnder = (bar) => bar.start <= to && from <= bar.end && bar.top <= below && above <= bar.bottom;
    const found = left < 0 ? undefined : shapes.findLast(isUnder);
    readout.textContent = found ? describe(found) : "";
  };
  zoom.join(chart(box, title, {
    height: Math.min(Math.max(rows, 1) * rowHeight, withNames ? 420 : Infinity) + 42,
    padding: [8, 24, 0, 0],
    scales: { x: { time: false }, y: { dir: -1, range: [0, Math.max(rows, 1)] } },
    axes: [
      axis({ incrs: TIME_STEPS, values: timeLabels, space: 70, size: 34 }),
      axis({ splits: () => [], size: gutter }),
    ],
    series: [{}, { paths: () => null, points: { show: false } }],
    cursor: { y: false, points: { show: false } },
    hooks: {
      draw: [(plot) => { paintLabels(plot, layout); paintBars(plot, shapes, withNames); }],
      setCursor: [point],
    },
  }, [[0, lastEnd], [0, 0]]));
  box.append(readout);
}

function byTask() {
  const firstStart = data.tasks.map((task) => task.start ?? Infinity);
  const order = data.tasks.map((_, index) => index).sort((a, b) => firstStart[a] - firstStart[b] || a - b);
  const [nameHeight, barHeight] = [namesAreAbove ? 15 : 0, isRun ? 28 : 22];
  const rowHeight = nameHeight + barHeight;
  const within = (share) => (nameHeight + share * barHeight) / rowHeight;
  const shape = (bar) => {
    const row = order.indexOf(bar.task);
    const [top, bottom] = !isRun ? [0.2, 0.85] : bar.isPlan ? [0.15, 0.38] : [0.42, 0.9];
    return { ...bar, top: row + within(top), bottom: row + within(bottom) };
  };
  const labels = order.map((task, row) => ({ text: data.tasks[task].id, from: row, to: row + 1 }));
  const shapes = planned.concat(actual).map(shape);
  return { shapes, labels, shorten: shortTask, areAbove: namesAreAbove, rows: order.length, rowHeight };
}

function byLane({ resources, lanes }, laneBars) {
  const gap = lanes > 100 ? 0 : 0.08;
  const shapes = laneBars.map((bar) => ({ ...bar, top: bar.lane + gap, bottom: bar.lane + 1 - gap }));
  const labels = resources.map(([text, from], index) => ({ text, from, to: resources[index + 1]?.[1] ?? lanes }));
  return { shapes, labels, shorten: shortResource, rows: lanes, rowHeight: 22, withNames: true };
}

function timeline() {
  const hasPlan = planned.length > 0;
  const box = section(!isRun ? "The plan" : hasPlan ? "Planned against actual" : "What ran", "");
  const draw = (title, layout) => gantt(box, title, layout);
  box.append(key([
    isRun && hasPlan && ["grey", "planned"],
    ["blue", isRun ? "actual" : "task"],
    ["orange", "on the critical path"],
    actual.some((bar) => bar.failed) && ["purple", "did not succeed"],
  ].filter(Boolean)), zoom.controls);
  if (isSmall) draw("By task", byTask());
  if (hasPlan && (!isSmall || !isRun)) draw(isRun ? "Planned, by resource" : "By resource", byLane(data.planned, planned));
  if (isRun) draw("Actual, by resource", byLane(data.actual, actual));
  box.append(faint("Point at a bar, or tap it, for its name and times. Drag across or pinch to zoom."));
}

function failures() {
  const PAGE = 5;
  // What a terminal would not show as letters.
  const plain = (log) => log.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "").replace(/\r\n?/g, "\n");
  const entry = ({ task, reason, log }) => {
    const { id, resource } = data.tasks[task];
    const onclick = () => {
      filter.value = id;
      ["input", "change"].forEach((type) => filter.dispatchEvent(new Event(type)));
      zoom.controls.scrollIntoView({ block: "center" });
    };
    const absent = log === null ? "Its log is not on this page; ecost logs prints it." : "It printed nothing.";
    return element("div", { className: "failure" },
      element("h3", {}, id),
      element("p", {}, resource ? `On ${resource}: ${reason} ` : `${reason} `, element("button", { onclick }, "Mark in the chart")),
      log ? element("pre", {}, plain(log)) : faint(absent));
  };
  const count = data.failures.length;
  const box = section(`${count} ${count === 1 ? "task" : "tasks"} failed`, "failures");
  const more = box.appendChild(element("p", {}, element("button", { onclick: () => showMore() }, "Show more")));
  let shown = 0;
  function showMore() {
    more.before(...data.failures.slice(shown, (shown = 5 * shown || PAGE)).map(entry));
    more.hidden = shown >= count;
  }
  showMore();
}

function criticalPath() {
  const WAITS = {
    arrival: "its arrival", slot: "its slot", parent: "its parent", stream: "its stream", partner: "its partner",
    retry: "a retry", cores: "free cores", memory: "free memory", gpus: "a free GPU", disk: "free disk", turn: "its turn",
    due: data.notice ? "a later run, or its arrival" : "its arrival or slot",
  };
  const cause = ({ waits_for, queued }) =>
    [WAITS[waits_for], queued > 0 && `${format.seconds(queued)} in the queue`].filter(Boolean).join(", then ");
  let [busy, reached] = [0, -Infinity];
  for (const { start, end } of data.path) {
    busy += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  const note = faint(`The chain that ends last: each task waits for the one above. Its tasks run for ${format.seconds(busy)} of ${format.seconds(Math.max(reached, 0))}.`);
  table(section("Critical path", "", note), [
    ["Task", ({ task, attempt }) => data.tasks[task].id + (attempt ? `, attempt ${attempt}` : "")],
    ["Waits for", cause],
    ["Start", (step) => step.start, format.seconds],
    ["Time", (step) => step.end - step.start, format.seconds],
  ])(data.path);
}

function cost() {
  const rows = Object.entries(data.usage).map(([name, used]) => ({ name, ...used }));
  table(section("Cost by resource", ""), [
    ["Resource", (row) => row.name],
    [isRun ? "Attempts" : "Tasks", (row) => row.starts, format.whole],
    ["Core time", (row) => row.core_seconds, format.seconds],
    rows.some((row) => row.price !== null) && ["Price", (row) => row.price, (price) => price.toFixed(2)],
  ].filter(Boolean), { sortBy: 2 })(rows);
}

function tasks(status) {
  const ratio = (task) => (task.seconds !== null && task.planned_seconds > 0 ? task.seconds / task.planned_seconds : null);
  const setRows = table(section("Tasks", ""), [
    ["Task", (task) => task.id],
    isRun && ["State", (task) => task.state],
    ["Resource", (task) => task.resource],
    ["Start", (task) => task.start, format.seconds],
    ["Planned", (task) => task.planned_seconds, format.seconds],
    isRun && ["Actual", (task) => task.seconds, format.seconds],
    isRun && ["Actual / planned", ratio, format.ratio],
    ["Note", (task) => task.note],
  ].filter(Boolean), { sortBy: isRun ? 3 : 2, descending: false, page: 20 });
  filter.oninput = () => {
    const wanted = filter.value.trim().toLowerCase();
    const words = ({ id, resource, state, note }) => [id, resource, state, note].join("\n").toLowerCase();
    const found = [...data.tasks.keys()].filter((index) => words(data.tasks[index]).includes(wanted));
    const wasFiltered = matches !== null;
    matches = wanted ? new Set(found) : null;
    status.textContent = matches ? `${found.length} of ${data.tasks.length} marked` : "";
    setRows(found.map((index) => data.tasks[index]));
    if (matches || wasFiltered) zoom.redraw();
  };
  filter.onchange = () => remember({ filter: filter.value });
  filter.value = remembered.filter ?? "";
  filter.oninput();
}

heading(data.title);
add("div", { className: "warnings" }, ...(data.notice ? [element("p", {}, data.notice)] : []));
showTiles(add("div", { className: "tiles" }), data.facts);
showWarnings(add("div", { className: "warnings" }), data.warnings);
if (data.failures.length) failures();
const matchCount = element("output", { className: "faint" });
add("div", { className: "controls" }, filter, matchCount);
timeline();
criticalPath();
cost();
tasks(matchCount);
