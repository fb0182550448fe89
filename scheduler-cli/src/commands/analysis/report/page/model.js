// The page of a model. Every figure was worked out by ecost; the slider only picks among them.

let stop = data.first_stop;
let machine = data.machines[0];
// Each part of the page leaves here the function that brings it up to date.
const views = [];
const refresh = () => views.forEach((view) => view());
const current = () => machine.stops[stop];
const pointText = (at) => Object.entries(at).map(([name, value]) => `${name}=${value}`).join(", ");
const isTraced = data.references.length > 0;
const hasSizes = data.sizes.length > 1;

function controls() {
  const size = element("output");
  const slider = element("input", {
    type: "range", min: 0, max: machine.stops.length - 1, ariaLabel: "Size", hidden: !hasSizes,
    oninput: () => { stop = slider.valueAsNumber; refresh(); },
  });
  const choice = element("select", {
    ariaLabel: "Machine",
    onchange: () => { machine = data.machines[choice.selectedIndex]; refresh(); },
  }, ...data.machines.map(({ name }) => element("option", {}, name)));
  add("div", { className: "controls" }, size, slider, element("label", {}, "Machine ", choice));
  views.push(() => {
    size.textContent = slider.ariaValueText = pointText(current().prediction.at);
    slider.value = stop;
  });
}

function summary() {
  const tiles = add("div", { className: "tiles" });
  const warnings = add("div", { className: "warnings" });
  const ranged = (label, value, shape) =>
    value && [label, shape(value.estimate), `${shape(value.low)} to ${shape(value.high)}`];
  views.push(() => {
    const { prediction } = current();
    const { flops, instructions, accesses } = prediction;
    const misses = Object.entries(prediction.misses).map(([level, count]) =>
      [`${level} misses`, format.count(count), accesses ? `${format.percent(count / accesses)} of accesses` : ""]);
    showTiles(tiles, [
      ranged("Time", prediction.seconds, format.seconds),
      ranged("Peak memory", prediction.peak_bytes, format.bytes),
      instructions && ["Instructions", format.count(instructions), `${format.count(flops ?? 0)} flops`],
      ...misses,
    ].filter(Boolean));
    showWarnings(warnings, prediction.warnings);
  });
}

// Round values for a logarithmic axis: the densest of these ladders that leaves room for labels.
const powers = (base, steps) =>
  Array.from({ length: 80 }, (_, power) => steps.map((step) => step * base ** (power - 20))).flat();
const DECIMAL = [powers(10, [1, 1.5, 2, 3, 5, 7]), powers(10, [1, 2, 5]), powers(10, [1])];
const BINARY = [powers(2, [1, 1.25, 1.5]), powers(2, [1]), powers(4, [1])];
const CLOCK = DECIMAL.map((ladder, coarseness) => {
  const long = coarseness < 2 ? [60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200] : [60, 600, 3600, 21600];
  const days = ladder.filter((value) => value >= 1).map((value) => value * 86400);
  return [...ladder.filter((value) => value < 40), ...long, ...days];
});

function logAxis(ladders, shape, room, options) {
  const splits = (plot, index, least, most) => {
    const fit = Math.max(2, (index ? plot.bbox.height : plot.bbox.width) / uPlot.pxRatio / room);
    const within = ladders.map((ladder) => ladder.filter((value) => least <= value && value <= most));
    const chosen = within.find((ticks) => ticks.length <= fit) ?? within.at(-1);
    return chosen.filter((_, place) => place % Math.ceil(chosen.length / fit) === 0);
  };
  return axis({ splits, filter: (_, ticks) => ticks, values: (_, ticks) => ticks.map(shape), ...options });
}

const logScale = (margin) => ({
  time: false, distr: 3, range: (_, least, most) => (most > 0 ? [least / margin, most * margin] : [1, 10]),
});
const positive = (value) => (value > 0 ? value : null);
const line = (name, width) => ({ stroke: () => colour(name), width, pxAlign: 0, points: { show: false } });

function mark(plot, value, label) {
  clipped(plot, (ctx, box) => {
    const x = plot.valToPos(value, "x", true);
    ctx.strokeStyle = ctx.fillStyle = colour("faint");
    ctx.lineWidth = uPlot.pxRatio;
    ctx.setLineDash([4 * uPlot.pxRatio, 3 * uPlot.pxRatio]);
    ctx.beginPath();
    ctx.moveTo(x, box.top);
    ctx.lineTo(x, box.top + box.height);
    ctx.stroke();
    ctx.fillText(label, x + 4 * uPlot.pxRatio, box.top + 9 * uPlot.pxRatio);
  });
}

// One cost against the size: the fitted curve, its interval if it has one, and the measured points.
function growth(title, field, shape, ladders) {
  const figure = ({ prediction }) => {
    const value = prediction[field];
    return typeof value === "number" ? { estimate: value } : value;
  };
  if (!hasSizes || !machine.stops.some((each) => figure(each)?.estimate > 0)) return;
  const isRanged = figure(current()).high !== undefined;
  const box = section(title, "half");
  const series = () => {
    const points = data.sizes.map(() => null);
    for (const run of field === "seconds" && !machine.is_home ? [] : data.measured) {
      if (run.stop !== null) points[run.stop] = positive(run[field]);
    }
    const curve = (part) => machine.stops.map((each) => positive(figure(each)[part]));
    return [data.sizes, curve("high"), curve("low"), curve("estimate"), points];
  };
  const dots = { show: true, size: 8, stroke: () => colour("orange"), fill: () => colour("orange") };
  const plot = chart(box, `${title} against ${data.parameter}`, {
    height: 250,
    scales: { x: logScale(1.06), y: logScale(1.3) },
    axes: [
      logAxis(DECIMAL, format.count, 55, { label: data.parameter, labelSize: 16, size: 30 }),
      logAxis(ladders, shape, 26, { size: 72 }),
    ],
    series: [{}, line("blue", 0), line("blue", 0), line("blue", 2), { paths: () => null, points: dots }],
    bands: [{ series: [1, 2], fill: () => `${colour("blue")}33` }],
    cursor: { drag: { x: false }, y: false, points: { show: false } },
    hooks: { draw: [(drawn) => mark(drawn, data.sizes[stop], "")] },
  }, series());
  plot.over.addEventListener("click", () => { stop = plot.cursor.idx ?? stop; refresh(); });
  const legend = box.appendChild(element("div"));
  views.push(() => {
    const drawn = series();
    const model = ["blue", isRanged ? "model, with its 90% interval" : "model"];
    legend.replaceChildren(key(drawn[4].some(Boolean) ? [model, ["orange", "measured"]] : [model]));
    plot.setData(drawn);
  });
}

function shares(entries, total) {
  const MEMORY = /^(L\d|memory|bandwidth)$/;
  const rows = entries.filter(([, seconds]) => seconds >= 0.002 * total).flatMap(([name, seconds, isCause]) => [
    element("span", { title: name }, name),
    element("div", {
      className: isCause && MEMORY.test(name) ? "bar memory" : "bar",
      style: `width: ${Math.min(100, (100 * seconds) / total)}%`,
    }),
    element("span", { className: "number" }, format.seconds(seconds)),
    element("span", { className: "number" }, format.percent(seconds / total)),
  ]);
  return element("div", { className: "shares" }, ...rows);
}

function breakdown() {
  const box = section("Where the time goes", "half").appendChild(element("div"));
  views.push(() => {
    const { parts, functions, prediction } = current();
    const total = prediction.seconds.estimate;
    const causes = shares(parts.map(({ name, seconds }) => [name, seconds, true]), total);
    const waits = causes.querySelector(".memory") ? [["orange", "waiting for data from that level"]] : [];
    box.replaceChildren(
      causes,
      key(waits),
      element("h3", {}, "By function"),
      shares(functions, total),
    );
  });
}

function missRatios() {
  const box = section("Miss ratio against cache size", "half");
  const series = () => [data.cache_sizes, data.miss_ratios[stop].map(positive)];
  const plot = chart(box, "Miss ratio against cache size", {
    height: 250,
    scales: { x: logScale(1), y: logScale(2) },
    axes: [logAxis(BINARY, format.bytes, 70, { size: 30 }), logAxis(DECIMAL, format.percent, 26, { size: 72 })],
    series: [{}, line("blue", 2)],
    cursor: { show: false },
    hooks: { draw: [(drawn) => machine.caches.forEach(([name, size]) => mark(drawn, size, name))] },
  }, series());
  box.append(faint("The share of all accesses that miss a fully associative cache of each size."));
  views.push(() => plot.setData(series()));
}

// A table with a column for each level of cache, which is built anew when the machine changes.
function levelTable(title, columns, rows, options) {
  const box = section(title, "").appendChild(element("div"));
  let built = null;
  let setRows;
  views.push(() => {
    if (built !== machine) {
      built = machine;
      box.replaceChildren();
      setRows = table(box, columns(machine.caches.map(([name]) => name)), options);
    }
    setRows(rows());
  });
}

function references() {
  const columns = (levels) => [
    ["Reference", (row) => row.place],
    ["Kind", (row) => `${row.class} ${row.store ? "store" : "load"}`],
    ["Time lost", (row) => row.figures[0], format.seconds],
    ["Accesses", (row) => row.figures[1], format.count],
    ["Working set", (row) => positive(row.figures[2]), format.bytes],
    ...levels.map((level, index) => [`${level} misses`, (row) => row.figures[3 + index], format.count]),
  ];
  const rows = () => data.references.map((row, index) => ({ ...row, figures: current().references[index] }));
  levelTable("Memory references", columns, rows, { sortBy: 2 });
}

function workingSets() {
  const leaving = (size) => (size === Infinity ? "never" : size ? `${data.parameter}=${size}` : "at any size");
  const columns = (levels) => [
    ["Reused by", ([place]) => place ?? "all the data"],
    [`Size at ${data.parameter}=${data.sizes[data.first_stop]}`, ([, set]) => set.bytes, format.bytes],
    ["Accesses", ([, set]) => set.share, format.percent],
    ...levels.map((level) => [`Leaves ${level}`, ([, set]) => set.leaves[level] ?? Infinity, leaving]),
  ];
  levelTable("Where each working set leaves each cache", columns, () => machine.working_sets);
}

function measurements() {
  const setRows = table(section("Measured runs", "half"), [
    ["Size", (run) => run.at],
    ["Time", (run) => run.seconds, format.seconds],
    ["Model", (run) => run.fitted, format.seconds],
    ["Peak memory", (run) => run.peak_bytes, format.bytes],
  ]);
  const fitted = (index) => (machine.is_home ? machine.fitted_seconds[index] : null);
  views.push(() => setRows(data.measured.map((run, index) => ({ ...run, fitted: fitted(index) }))));
  table(section("Formulas", "half"), [
    ["Cost", (row) => row.name.replaceAll("_", " ")],
    ["Error", (row) => row.error, (error) => `${(100 * error).toFixed(1)}%`],
    ["Formula", (row) => row.formula],
  ])(data.formulas);
}

heading(data.title);
controls();
summary();
growth("Time", "seconds", format.seconds, CLOCK);
if (isTraced) {
  breakdown();
  missRatios();
}
growth("Peak memory", "peak_bytes", format.bytes, BINARY);
growth("Instructions", "instructions", format.count, DECIMAL);
growth("Flops", "flops", format.count, DECIMAL);
if (isTraced) references();
if (machine.working_sets.length) workingSets();
measurements();
refresh();
