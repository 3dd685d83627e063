// Each mark is [class, from, to, colour], on a scale from 0 to 1; one without `to` is a point.
function track(title, ...marks) {
  const box = element("div", { className: "track", title });
  const place = (value) => 100 * Math.min(Math.max(value, 0), 1);
  for (const [className, from, to, colour] of marks) {
    if (Number.isNaN(from) || Number.isNaN(to)) continue;
    const mark = box.appendChild(element("span", { className }));
    mark.style.left = place(Math.min(from, to ?? from)) + "%";
    if (to !== null) mark.style.width = Math.abs(place(to) - place(from)) + "%";
    if (colour) mark.style.background = colour;
  }
  return box;
}

// A scale from 0 to 1 that holds zero and `values`. It is even up to about `even`, and logarithmic beyond.
// Its ticks are zero, powers of ten and three times them, as far as they fit `gap` apart.
function stretched(values, even, gap) {
  const places = [0, ...values.filter(Number.isFinite)].map((value) => Math.asinh(value / even));
  const [from, to] = [Math.min(...places) - 0.4, Math.max(...places, 2.4) + 0.4];
  const scale = (value) => (Math.asinh(value / even) - from) / (to - from);
  const powers = [0, 1, 2, 3, 4, 5, 6].map((n) => 10 ** (Math.ceil(Math.log10(even / 2.5)) + n));
  const ticks = [0];
  for (const tick of [1, -1, 3, -3].flatMap((factor) => powers.slice(factor ** 2 > 1).map((power) => factor * power))) {
    const fits = ticks.every((other) => Math.abs(scale(tick) - scale(other)) >= gap);
    if (fits && scale(tick) >= 0 && scale(tick) <= 1) ticks.push(tick);
  }
  return Object.assign(scale, { ticks });
}

const tickPercent = (tick) => `${number(100 * tick)}%`;

function ruler(scale) {
  const box = track("", ...scale.ticks.map((tick) => ["tick", scale(tick), null]));
  scale.ticks.forEach((tick, i) => box.children[i].append(tickPercent(tick)));
  return box;
}

const typeName = (type) => data.types[type] + (type >= data.firstSum ? " (sum)" : "");

function typeLabel(type) {
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = data.colours[type];
  if (!data.markers.byType[type].rows.length) return element("span", {}, swatch, typeName(type));
  return element("button", { type: "button", className: "type", title: "Show its markers", value: type }, swatch, typeName(type));
}
