// The page of advice: what was wasted, and a card for each step with what to ask for instead.

const PAGE = 12;
const hours = (value) => (Math.abs(value) < 100 ? digits(value) : Math.round(value).toLocaleString("en"));
const orUnknown = (value, shape) => (value == null ? "not known" : shape(value));
const RESOURCES = [["Time", "seconds", format.seconds], ["Memory", "bytes", format.bytes], ["Cores", "cores", digits]];

// A name that wraps after its separators, so that none of it is cut.
function wrapping(name) {
  return name.split(/(?<=[:_/])/).flatMap((piece) => [piece, element("wbr")]);
}

function bars(step, [title, field, shape]) {
  const rows = [
    ["asked", step.asked[field], "grey"],
    ["most used", step.most_used[field], "orange"],
    ["ask for", step.request[field], "blue"],
  ].filter(([, value]) => value != null);
  const longest = Math.max(...rows.map(([, value]) => value)) || 1;
  const cells = rows.flatMap(([label, value, name]) => [
    element("span", {}, label),
    element("div", { className: "bar", style: `width: ${(100 * value) / longest}%; background: var(--${name})` }),
    element(name === "blue" ? "strong" : "span", { className: "number" }, shape(value)),
  ]);
  const grid = element("div", { className: "shares", style: "grid-template-columns: 5.5em 1fr 5.5em" }, ...cells);
  return rows.length ? [element("h3", {}, title), grid] : [];
}

function summary(step) {
  const kills = [[step.killed_for_memory, "memory"], [step.killed_for_time, "time"]].filter(([count]) => count);
  const counts = [`${step.runs} ${step.runs === 1 ? "run" : "runs"}`, ...kills.map(([count, why]) => `${count} killed for ${why}`)];
  const waste = [["gib_hours", "GiB-hours"], ["core_hours", "core-hours"]]
    .filter(([field]) => step.wasted[field] != null)
    .map(([field, unit]) => ` ${hours(step.wasted[field])} ${unit} wasted, ${hours(step.saved[field] ?? 0)} to save.`);
  return `${counts.join(", ")}.${waste.join("")}`;
}

function card(step) {
  const notes = step.notes.map((note) => `Note: ${note}.`);
  if (step.by_size) {
    const { largest_size: size } = step.by_size.bytes ?? step.by_size.seconds;
    notes.push(`This is for inputs of up to ${format.bytes(size)}. ecost advise --for gives each task its own request.`);
  }
  const title = element("h2", { style: "overflow-wrap: anywhere" }, ...wrapping(step.name));
  const figures = RESOURCES.flatMap((resource) => bars(step, resource));
  return element("section", {}, title, faint(summary(step)), ...figures, ...notes.map(faint));
}

function showReplay({ jobs, asked_gib_hours: asked, advice, largest_plus_a_fifth: plain }) {
  const lead = faint(`Learning from the first quarter of each step, on the ${jobs} jobs that finished later.`);
  const tiles = element("div", { className: "tiles" });
  const killed = (score) =>
    `killed: ${format.percent(score.killed_for_memory / jobs)} for memory, ${format.percent(score.killed_for_time / jobs)} for time`;
  const wasted = (value) => orUnknown(value, (known) => `${hours(known)} GiB-h`);
  showTiles(tiles, [
    ["Your requests wasted", wasted(asked), ""],
    ["The largest so far, plus a fifth", wasted(plain.gib_hours), killed(plain)],
    ["This advice", wasted(advice.gib_hours), killed(advice)],
  ]);
  section("Replay", "", lead, tiles);
}

function showSteps() {
  const filter = element("input", { type: "search", placeholder: "Find a step", ariaLabel: "Find a step", autocomplete: "off" });
  add("div", { className: "controls" }, filter, faint("The most wasteful step is first."));
  const cards = add("div", { className: "tiles", style: "grid-template-columns: repeat(auto-fill, minmax(min(340px, 100%), 1fr))" });
  const more = add("p").appendChild(element("button"));
  let shown = PAGE;
  function draw() {
    const found = data.steps.filter((step) => step.name.toLowerCase().includes(filter.value.toLowerCase()));
    cards.replaceChildren(...found.slice(0, shown).map(card));
    if (!found.length) cards.append(faint("No step has that in its name."));
    more.hidden = found.length <= shown;
    more.textContent = `Show more (${shown} of ${found.length})`;
  }
  filter.oninput = draw;
  more.onclick = () => { shown *= 5; draw(); };
  draw();
}

const total = (field) => data.steps.reduce((sum, step) => sum + step[field], 0);
const saving = (field) => (data.saved[field] == null ? "" : `the advice would have saved ${hours(data.saved[field])}`);

heading("What to ask for");
showTiles(add("div", { className: "tiles" }), [
  ["GiB-hours wasted", orUnknown(data.wasted.gib_hours, hours), saving("gib_hours")],
  ["Core-hours wasted", orUnknown(data.wasted.core_hours, hours), saving("core_hours")],
  ["Jobs", format.whole(total("runs")), `steps: ${data.steps.length}`],
  ["Killed", format.whole(total("killed_for_memory") + total("killed_for_time")),
    `${total("killed_for_memory")} for memory, ${total("killed_for_time")} for time`],
]);
if (data.replay?.jobs) showReplay(data.replay);
showSteps();
