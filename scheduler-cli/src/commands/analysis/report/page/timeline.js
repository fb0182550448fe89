// The page of a plan or a run.

// Up to this many tasks each get a row, with the plan above what happened.
const MOST_NAMED_ROWS = 40;
const isRun = data.actual !== null;
const critical = new Set(data.path.map(([task]) => task));
const bars = (gantt, isPlan) => gantt.bars.map((bar) => ({ ...bar, isPlan }));
const planned = bars(data.planned, true);
const actual = isRun ? bars(data.actual, false) : [];
const lastEnd = planned.concat(actual).reduce((last, bar) => Math.max(last, bar.end), 0) || 1;
const isSmall = data.tasks.length <= MOST_NAMED_ROWS;
// All charts leave the same room for labels, so that their times line up.
const longestLabel = data.tasks.reduce((most, { id, resource }) =>
  Math.max(most, resource.length, isSmall ? id.length : 0), 0);
const plots = [];

function barColour(bar) {
  if (bar.isPlan && isRun) return "grey";
  return bar.failed ? "purple" : critical.has(bar.task) ? "orange" : "blue";
}

function describe(bar) {
  const { id, note } = data.tasks[bar.task];
  const verb = bar.isPlan ? "planned" : bar.failed ? "did not succeed" : "ran";
  const [length, start] = [bar.end - bar.start, bar.start].map(format.seconds);
  return `${id}: ${verb}, ${length} from ${start}${note ? ` (${note})` : ""}`;
}

// Shortens `text` until it is at most `room` wide.
function fitted(ctx, text, room) {
  let letters = [...text].slice(0, 60);
  if (ctx.measureText(text).width <= room) return text;
  while (letters.length && ctx.measureText(`${letters.join("")}…`).width > room) letters.pop();
  return `${letters.join("")}…`;
}

// Each bar has `top` and `bottom` in rows. The critical path is painted last, so that it shows
// even where bars are thinner than a pixel.
function paintBars(plot, shapes, withNames) {
  clipped(plot, (ctx) => {
    const ratio = uPlot.pxRatio;
    for (const name of ["grey", "blue", "purple", "orange"]) {
      const [fill, ink] = [colour(name), colour("card")];
      const least = (name === "orange" || name === "purple" ? 2 : 0.5) * ratio;
      for (const bar of shapes.filter((each) => barColour(each) === name)) {
        const [left, right] = [bar.start, bar.end].map((time) => plot.valToPos(time, "x", true));
        const [top, bottom] = [bar.top, bar.bottom].map((row) => plot.valToPos(row, "y", true));
        const width = right - left > 4 * ratio ? right - left - ratio : Math.max(right - left, least);
        ctx.fillStyle = fill;
        ctx.fillRect(left, top, width, Math.max(bottom - top, least));
        if (withNames && width > 40 * ratio && bottom - top > 13 * ratio) {
          ctx.fillStyle = ink;
          ctx.fillText(fitted(ctx, data.tasks[bar.task].id, width - 6 * ratio), left + 3 * ratio, (top + bottom) / 2);
        }
      }
    }
  });
}

// Writes each label beside its rows, leaving out those that would overlap.
function paintLabels(plot, labels) {
  const { ctx, bbox } = plot;
  const ratio = uPlot.pxRatio;
  ctx.save();
  Object.assign(ctx, { font: FONT.replace("12", 12 * ratio), textAlign: "right", textBaseline: "middle" });
  let lastY = -Infinity;
  for (const { text, from, to } of labels) {
    const y = plot.valToPos((from + to) / 2, "y", true);
    if (y - lastY < 14 * ratio) continue;
    lastY = y;
    ctx.fillStyle = colour("ink");
    ctx.fillText(fitted(ctx, text, bbox.left - 10 * ratio), bbox.left - 8 * ratio, y);
    ctx.fillStyle = colour("rule");
    ctx.fillRect(0, Math.round(plot.valToPos(from, "y", true)), bbox.left + bbox.width, 1);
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

function shareZoom(source, scale) {
  const { min, max } = source.scales.x;
  const differs = ({ scales }) => scales.x.min !== min || scales.x.max !== max;
  if (scale === "x") plots.filter(differs).forEach((plot) => plot.setScale("x", { min, max }));
}

function gantt(box, title, { shapes, labels, rows, rowHeight, withNames }) {
  const readout = element("p", { className: "readout" });
  box.append(element("h3", {}, title));
  const gutter = (plot) => Math.min(16 + 7.4 * longestLabel, 220, plot.width * 0.3);
  const point = (plot) => {
    const { left, top } = plot.cursor;
    const [from, to] = [left - 2, left + 2].map((x) => plot.posToVal(x, "x"));
    const [above, below] = [top - 1, top + 1].map((y) => plot.posToVal(y, "y"));
    const isUnder = (bar) => bar.start <= to && from <= bar.end && bar.top <= below && above <= bar.bottom;
    const found = left < 0 ? undefined : shapes.findLast(isUnder);
    readout.textContent = found ? describe(found) : "";
  };
  plots.push(chart(box, title, {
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
      draw: [(plot) => { paintLabels(plot, labels); paintBars(plot, shapes, withNames); }],
      setCursor: [point],
      setScale: [shareZoom],
    },
  }, [[0, lastEnd], [0, 0]]));
  box.append(readout);
}

function byTask() {
  const firstStart = data.tasks.map((task) => task.start ?? Infinity);
  const order = data.tasks.map((_, index) => index).sort((a, b) => firstStart[a] - firstStart[b] || a - b);
  const shape = (bar) => {
    const row = order.indexOf(bar.task);
    const [top, bottom] = !isRun ? [0.2, 0.85] : bar.isPlan ? [0.15, 0.38] : [0.42, 0.9];
    return { ...bar, top: row + top, bottom: row + bottom };
  };
  const labels = order.map((task, row) => ({ text: data.tasks[task].id, from: row, to: row + 1 }));
  return { shapes: planned.concat(actual).map(shape), labels, rows: order.length, rowHeight: isRun ? 28 : 22 };
}

function byLane({ resources, lanes }, laneBars) {
  const gap = lanes > 100 ? 0 : 0.08;
  const shapes = laneBars.map((bar) => ({ ...bar, top: bar.lane + gap, bottom: bar.lane + 1 - gap }));
  const labels = resources.map(([text, from], index) => ({ text, from, to: resources[index + 1]?.[1] ?? lanes }));
  return { shapes, labels, rows: lanes, rowHeight: 22, withNames: true };
}

function timeline() {
  const box = section(isRun ? "Planned against actual" : "The plan", "");
  const draw = (title, layout) => gantt(box, title, layout);
  box.append(key([
    isRun && ["grey", "planned"],
    ["blue", isRun ? "actual" : "task"],
    ["orange", "on the critical path"],
    actual.some((bar) => bar.failed) && ["purple", "did not succeed"],
  ].filter(Boolean)));
  if (isSmall) draw("By task", byTask());
  if (!isSmall || !isRun) draw(isRun ? "Planned, by resource" : "By resource", byLane(data.planned, planned));
  if (isRun) draw("Actual, by resource", byLane(data.actual, actual));
  box.append(faint("Point at a bar for its times. Drag across to zoom, and double-click to go back."));
}

function criticalPath() {
  const WAITS = { nothing: "", parent: "its parent", cores: "free cores" };
  const length = (task) => task.seconds ?? task.planned_seconds;
  const steps = data.path.map(([index, wait]) => ({ ...data.tasks[index], wait }));
  const busy = format.seconds(steps.reduce((sum, task) => sum + length(task), 0));
  const note = faint(`The chain that ends last. Its tasks run for ${busy}; the rest is transfers and queues.`);
  table(section("Critical path", "half", note), [
    ["Task", (task) => task.id],
    ["Start", (task) => task.start, format.seconds],
    ["Time", length, format.seconds],
    ["Waits for", (task) => WAITS[task.wait]],
  ])(steps);
}

function cost() {
  const rows = Object.entries(data.usage).map(([name, used]) => ({ name, ...used }));
  table(section("Cost by resource", "half"), [
    ["Resource", (row) => row.name],
    [isRun ? "Attempts" : "Tasks", (row) => row.starts, format.whole],
    ["Core time", (row) => row.core_seconds, format.seconds],
    rows.some((row) => row.price !== null) && ["Price", (row) => row.price, (price) => price.toFixed(2)],
  ].filter(Boolean), { sortBy: 2 })(rows);
}

function tasks() {
  const filter = element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter the tasks" });
  const ratio = (task) => (task.seconds !== null && task.planned_seconds > 0 ? task.seconds / task.planned_seconds : null);
  const setRows = table(section("Tasks", "", element("p", {}, filter)), [
    ["Task", (task) => task.id],
    ["Resource", (task) => task.resource],
    ["Start", (task) => task.start, format.seconds],
    ["Planned", (task) => task.planned_seconds, format.seconds],
    isRun && ["Actual", (task) => task.seconds, format.seconds],
    isRun && ["Actual / planned", ratio, format.ratio],
    isRun && ["State", (task) => task.state],
    ["Note", (task) => task.note],
  ].filter(Boolean), { sortBy: 2, descending: false, page: 20 });
  filter.oninput = () => {
    const wanted = filter.value.toLowerCase();
    const words = ({ id, resource, state, note }) => [id, resource, state, note].join("\n").toLowerCase();
    setRows(data.tasks.filter((task) => words(task).includes(wanted)));
  };
  setRows(data.tasks);
}

heading(data.title);
showTiles(add("div", { className: "tiles" }), data.facts);
showWarnings(add("div", { className: "warnings" }), data.warnings);
timeline();
criticalPath();
cost();
tasks();
