// The page of a model. Every figure was worked out by ecost at the slider's stops. For a size that
// is typed between two, the tiles interpolate, and the request is one that covers the whole gap.

let machine = data.machines[remembered.machine] ?? data.machines[0];
let size = data.sizes[data.first_stop];
// The stop that is nearest to the size.
let stop = data.first_stop;
// Each part of the page leaves here the function that brings it up to date.
const views = [];
const refresh = () => views.forEach((view) => view());
const current = () => machine.stops[stop];
const isTraced = data.references.length > 0;
const hasSizes = data.sizes.length > 1;
const sizeText = (value) => `${data.parameter}=${value}`;
const otherParameters = Object.entries(current().prediction.at).filter(([name]) => name !== data.parameter);

// The stop below the size and how far it is to the next, from 0 to 1, unless the size is a stop.
function gap() {
  if (!hasSizes || data.sizes[stop] === size) return null;
  const below = data.sizes[stop] < size ? stop : stop - 1;
  return { below, along: Math.log(size / data.sizes[below]) / Math.log(data.sizes[below + 1] / data.sizes[below]) };
}

// A figure of the prediction at the size, on the straight line between two stops in the charts.
function figureOf(pick) {
  if (!gap()) return pick(current().prediction);
  const { below, along } = gap();
  const [low, high] = [below, below + 1].map((index) => pick(machine.stops[index].prediction));
  return low > 0 && high > 0 ? low * (high / low) ** along : low + (high - low) * along;
}

const sizeInput = element("input", { type: "text", inputMode: "decimal", ariaLabel: "Size, typed" });
const complaint = element("div", { className: "warnings", role: "alert" });

// Turns the page to the size in `text`. If it has no figures for that, it shows none.
function choose(text) {
  if (sizeInput.value !== text) sizeInput.value = text;
  const [value, least, most] = [Number(text.replaceAll("_", "").trim() || NaN), data.sizes[0], data.sizes.at(-1)];
  const isAnswered = !hasSizes || (least <= value && value <= most);
  const fault = Number.isFinite(value)
    ? `This page covers ${sizeText(least)} to ${most}. For ${value}, make it again with --at ${sizeText(value)}.`
    : "Type a size as 2000, 0.5 or 1e6.";
  main.classList.toggle("unanswered", !isAnswered);
  complaint.replaceChildren(...(isAnswered ? [] : [element("p", {}, fault)]));
  if (isAnswered && hasSizes) {
    const distances = data.sizes.map((each) => Math.abs(Math.log(each / value)));
    [size, stop] = [value, distances.indexOf(Math.min(...distances))];
  }
  refresh();
}

const rememberChoices = () => remember({ size: sizeInput.value, machine: data.machines.indexOf(machine) });

function controls() {
  sizeInput.oninput = () => choose(sizeInput.value);
  const slider = element("input", {
    type: "range", min: 0, max: machine.stops.length - 1, ariaLabel: "Size", hidden: !hasSizes,
    oninput: () => choose(String(data.sizes[slider.valueAsNumber])),
  });
  const label = ({ name, changes }) => (changes.length ? `${name}, with other caches` : name);
  const choice = element("select", {
    ariaLabel: "Machine",
    onchange: () => { machine = data.machines[choice.selectedIndex]; refresh(); },
  }, ...data.machines.map((each) => element("option", { selected: each === machine }, label(each))));
  const others = otherParameters.map(([name, value]) => `${name}=${value}`).join(", ");
  const sizes = hasSizes ? [`${data.parameter}=`, sizeInput, others && ` ${others}`] : [others];
  add("div", { className: "controls", onchange: rememberChoices },
    element("label", { className: "size" }, ...sizes), slider, element("label", {}, "Machine ", choice), complaint);
  views.push(() => {
    slider.ariaValueText = sizeText(size);
    slider.value = stop;
  });
}

function request() {
  const box = section("Request", "request").appendChild(element("div"));
  views.push(() => {
    const { options, refusal } = gap() ? machine.gaps[gap().below] : current().request;
    const [least, most] = data.measured_range ?? [];
    const remarks = gap() ? [
      `Interpolated: it covers every size from ${sizeText(data.sizes[gap().below])} to ${data.sizes[gap().below + 1]},`,
      `so ecost predict may ask for less. The breakdown and the tables are for ${sizeText(data.sizes[stop])}.`,
    ] : ["As ecost predict gives it from the model alone: the 99% bounds, with an allowance for start-up."];
    if (hasSizes && !(least <= size && size <= most)) remarks.push("This size is extrapolated.");
    box.replaceChildren(...(refusal
      ? [element("p", {}, `None${gap() ? " for the sizes around this one" : ""}: ${refusal}.`)]
      : [element("code", {}, options), faint(remarks.join(" "))]));
  });
}

function summary() {
  const tiles = add("div", { className: "tiles" });
  const about = add("div", { className: "machine" });
  const warnings = add("div", { className: "warnings" });
  views.push(() => {
    const { prediction } = current();
    const roughly = gap() ? "≈ " : "";
    const ranged = (label, field, shape) => {
      const part = (name) => shape(figureOf((each) => each[field][name]));
      return prediction[field] && [label, roughly + part("estimate"), `${part("low")} to ${part("high")}`];
    };
    const [flops, instructions, accesses] =
      ["flops", "instructions", "accesses"].map((field) => figureOf((each) => each[field] ?? 0));
    const misses = Object.keys(prediction.misses).map((level) => {
      const count = figureOf((each) => each.misses[level]);
      return [`${level} misses`, roughly + format.count(count), accesses ? `${format.percent(count / accesses)} of accesses` : ""];
    });
    showTiles(tiles, [
      ranged("Time", "seconds", format.seconds),
      ranged("Peak memory", "peak_bytes", format.bytes),
      instructions && ["Instructions", roughly + format.count(instructions), `${format.count(flops)} flops`],
      ...misses,
    ].filter(Boolean));
    const whatIf = machine.changes.length ? [element("strong", {}, `What if: ${machine.changes.join("; ")}.`)] : [];
    about.replaceChildren(...whatIf, faint(`Machine “${machine.name}”: ${machine.description}.`));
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

function shadeExtrapolated(plot) {
  clipped(plot, (ctx, { left, top, width, height }) => {
    const [from, to] = data.measured_range?.map((each) => plot.valToPos(each, "x", true)) ?? [left, left];
    ctx.fillStyle = colour("shade");
    ctx.fillRect(to, top, left + width - to, height);
    if (data.sizes[0] < data.measured_range?.[0]) ctx.fillRect(left, top, from - left, height);
  });
}

// Runs at other values of the other parameters lie off the curve, and are drawn as rings.
function paintRuns(plot, runs, field) {
  clipped(plot, (ctx) => {
    ctx.strokeStyle = ctx.fillStyle = colour("orange");
    ctx.lineWidth = 1.5 * uPlot.pxRatio;
    for (const run of runs) {
      ctx.beginPath();
      ctx.arc(plot.valToPos(run.size, "x", true), plot.valToPos(run[field], "y", true), 3.5 * uPlot.pxRatio, 0, 2 * Math.PI);
      if (run.is_on_curve) ctx.fill();
      ctx.stroke();
    }
  });
}

// One cost against the size: the fitted curve, its interval and the request if it has them, and the
// measured points. `asked` is the cost's field in a request.
function growth(title, field, shape, ladders, asked) {
  const figure = ({ prediction }) => {
    const value = prediction[field];
    return typeof value === "number" ? { estimate: value } : value;
  };
  if (!hasSizes || !machine.stops.some((each) => figure(each)?.estimate > 0)) return;
  const isRanged = figure(current()).high !== undefined;
  const box = section(title, "half");
  const runs = () =>
    (field === "seconds" && !machine.is_home ? [] : data.measured).filter((run) => run.size > 0 && run[field] > 0);
  const series = () => {
    const curve = (part) => machine.stops.map((each) => positive(figure(each)[part]));
    const requests = machine.stops.map((each) => positive(each.request[asked]));
    return [data.sizes, curve("high"), curve("low"), curve("estimate"), requests];
  };
  const scale = logScale(1.3);
  const range = (plot, least, most) => {
    const values = runs().map((run) => run[field]);
    return scale.range(plot, Math.min(least, ...values), Math.max(most, ...values));
  };
  const plot = chart(box, `${title} against ${data.parameter}`, {
    height: 250,
    scales: { x: logScale(1.06), y: { ...scale, range } },
    axes: [
      logAxis(DECIMAL, format.count, 55, { label: data.parameter, labelSize: 16, size: 30 }),
      logAxis(ladders, shape, 26, { size: 72 }),
    ],
    series: [{}, line("blue", 0), line("blue", 0), line("blue", 2), line("purple", 1.5)],
    bands: [{ series: [1, 2], fill: () => `${colour("blue")}33` }],
    cursor: { drag: { x: false }, y: false, points: { show: false } },
    hooks: {
      drawAxes: [shadeExtrapolated],
      draw: [(drawn) => { paintRuns(drawn, runs(), field); mark(drawn, size, ""); }],
    },
  }, series());
  plot.over.addEventListener("click", () => {
    choose(String(data.sizes[plot.cursor.idx ?? stop]));
    rememberChoices();
  });
  const legend = box.appendChild(element("div"));
  views.push(() => {
    const drawn = series();
    const rings = `rings are at other ${otherParameters.map(([name]) => name).join(", ")}`;
    legend.replaceChildren(key([
      ["blue", isRanged ? "model, with its 90% interval" : "model"],
      drawn[4].some(Boolean) && ["purple", "request, unrounded"],
      runs().length && ["orange", runs().every((run) => run.is_on_curve) ? "measured" : `measured; ${rings}`],
      ["shade", "extrapolated"],
    ].filter(Boolean)));
    plot.setData(drawn);
  });
}

function shares(entries, total) {
  const MEMORY = /^(L\d|memory|bandwidth)$/;
  const rows = entries.filter(([, seconds]) => seconds >= 0.002 * total).flatMap(([name, seconds, isCause]) => [
    element("span", {}, name),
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
    const { parts, functions, lines, prediction } = current();
    const total = prediction.seconds.estimate;
    const causes = shares(parts.map(({ name, seconds }) => [name, seconds, true]), total);
    const waits = causes.querySelector(".memory") ? [["orange", "waiting for data from that level"]] : [];
    box.replaceChildren(
      causes,
      key(waits),
      element("h3", {}, "The slowest lines"),
      shares(lines, total),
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
    hooks: { draw: [(drawn) => machine.caches.forEach(([name, bytes]) => mark(drawn, bytes, name))] },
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
  const leaving = (at) => (at === Infinity ? "never" : at ? sizeText(at) : "at any size");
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
request();
summary();
growth("Time", "seconds", format.seconds, CLOCK, "seconds");
if (isTraced) {
  breakdown();
  missRatios();
}
growth("Peak memory", "peak_bytes", format.bytes, BINARY, "bytes");
growth("Instructions", "instructions", format.count, DECIMAL);
growth("Flops", "flops", format.count, DECIMAL);
if (isTraced) references();
if (machine.working_sets.length) workingSets();
measurements();
choose(remembered.size ?? String(size));
