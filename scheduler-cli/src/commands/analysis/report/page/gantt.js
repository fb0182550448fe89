// What Gantt charts are built from: names that fit, and a zoom that all charts share.

// Returns what shortens one of `names` to a width. The words that most names share go first, so
// that what tells a name from the others stays.
function shortener(names) {
  const words = (name) => name.match(/(?:\p{Lu}?\p{Ll}+|\p{L}+|\p{N}+|^)[^\p{L}\p{N}]*/gu).filter(Boolean);
  const bare = (word) => word.replace(/[^\p{L}\p{N}]+$/u, "");
  let uses = null;
  function count() {
    uses = new Map();
    for (const name of names) {
      for (const word of new Set(words(name).map(bare))) uses.set(word, (uses.get(word) ?? 0) + 1);
    }
  }
  return (ctx, name, room) => {
    const fits = (text) => ctx.measureText(text).width <= room;
    if (fits(name)) return name;
    if (!uses) count();
    const parts = words(name);
    const shared = parts.map((word) => uses.get(bare(word)) ?? 0);
    const order = parts.map((_, place) => place).sort((a, b) => shared[b] - shared[a] || a - b);
    for (const place of order.slice(0, -1)) {
      parts[place] = "…";
      const text = parts.join("").replace(/…+/g, "…");
      if (fits(text)) return text;
    }
    const letters = [...parts[order.at(-1)] ?? ""].slice(-80);
    while (letters.length && !fits(`…${letters.join("")}`)) letters.shift();
    return `…${letters.join("")}`;
  };
}

// The span of time, within 0 to `end`, that several charts show.
function sharedZoom(end) {
  const plots = [];
  const status = element("output", { className: "faint" });
  let [min, max] = [0, end];

  function show(from, length) {
    const kept = Math.min(end, Math.max(length, end * 1e-7));
    min = Math.max(0, Math.min(from, end - kept));
    max = min + kept;
    status.textContent = `Showing ${format.seconds(min)} to ${format.seconds(max)}`;
    const differs = ({ scales }) => scales.x.min !== min || scales.x.max !== max;
    plots.filter(differs).forEach((plot) => plot.setScale("x", { min, max }));
  }

  // Two fingers keep hold of the times that they touched. One selects a span, as the mouse does.
  function followTouches(plot) {
    const fingers = new Map();
    let isPinch = false;
    const share = ({ clientX }) => {
      const { left, width } = plot.over.getBoundingClientRect();
      return (clientX - left) / width;
    };
    const select = (from, to) => {
      const { clientWidth, clientHeight: height } = plot.over;
      plot.setSelect({ left: Math.min(from, to) * clientWidth, width: Math.abs(to - from) * clientWidth, top: 0, height }, false);
    };
    plot.over.addEventListener("pointerdown", (event) => {
      if (event.pointerType !== "touch") return;
      const at = share(event);
      fingers.set(event.pointerId, { from: at, at, time: min + at * (max - min) });
      isPinch = fingers.size > 1;
    });
    plot.over.addEventListener("pointermove", (event) => {
      if (!fingers.has(event.pointerId)) return;
      fingers.get(event.pointerId).at = share(event);
      const [a, b] = fingers.values();
      select(a.from, isPinch ? a.from : a.at);
      const length = b && (b.time - a.time) / (b.at - a.at);
      if (length > 0) show(a.time - a.at * Math.min(length, end), length);
    });
    const lift = (event) => {
      const finger = fingers.get(event.pointerId);
      if (!fingers.delete(event.pointerId)) return;
      select(0, 0);
      const part = Math.abs(finger.at - finger.from);
      const isDrag = event.type === "pointerup" && !isPinch && part * plot.over.clientWidth > 12;
      if (isDrag) show(min + Math.min(finger.from, finger.at) * (max - min), part * (max - min));
    };
    ["pointerup", "pointercancel"].forEach((type) => plot.over.addEventListener(type, lift));
  }

  function join(plot) {
    plots.push(plot);
    (plot.hooks.setScale ??= []).push(({ scales: { x } }, scale) => {
      if (scale === "x" && (x.min !== min || x.max !== max)) show(x.min, x.max - x.min);
    });
    plot.over.style.touchAction = "pan-y";
    followTouches(plot);
  }

  const button = (label, factor) => element("button", {
    onclick: () => show((min + max - factor * (max - min)) / 2, factor * (max - min)),
  }, label);
  const buttons = [button("Zoom in", 0.5), button("Zoom out", 2), button("Show all", 1e8)];
  show(0, end);
  return {
    join,
    controls: element("p", { className: "zoom" }, ...buttons, status),
    redraw: () => plots.forEach((plot) => plot.redraw(false)),
  };
}
