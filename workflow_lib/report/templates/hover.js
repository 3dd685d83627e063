const tooltip = byId("tooltip");
const REACH = 10; // pixels from a dot

function unpackLayer(layer) {
  const [x, y, width, height] = [layer.x, layer.y, layer.width, layer.height].map((packed) => packed && unpack(packed));
  return { x, y, width, height, values: layer.values.map(([label, packed]) => [label, unpack(packed)]) };
}

// The [label, value] pairs of the box under the pointer, or of the nearest dot.
function valuesAt(layers, frame, event) {
  const pointerX = (event.clientX - frame.left) / frame.width;
  const pointerY = (event.clientY - frame.top) / frame.height;
  let nearest = REACH ** 2;
  let found = [];
  for (const layer of layers) {
    for (let i = 0; i < layer.x.size; i++) {
      const across = Math.abs(layer.x(i) - pointerX);
      const down = Math.abs(layer.y(i) - pointerY);
      const boxed = layer.width && 2 * across <= layer.width(i) && 2 * down <= layer.height(i);
      const distance = layer.width ? (boxed ? 0 : Infinity) : (across * frame.width) ** 2 + (down * frame.height) ** 2;
      if (distance < nearest) {
        nearest = distance;
        found = layer.values.map(([label, values]) => [label, values(i)]);
      }
    }
  }
  return found;
}

function describe([label, value]) {
  const text = typeof value === "string" ? value : label.endsWith("%") ? percent(value) : number(value);
  return text && `${label.replace(/[% ]$/, "")}: ${text}`;
}

for (const figure of document.querySelectorAll("figure")) {
  const plot = figure.querySelector(".plot");
  let layers;
  const under = (event) => {
    layers ??= data.hovers[figure.dataset.name].map(unpackLayer);
    return new Map(valuesAt(layers, plot.getBoundingClientRect(), event));
  };
  plot.addEventListener("mousemove", (event) => {
    const values = under(event);
    plot.style.cursor = values.has("Sample") ? "pointer" : "";
    tooltip.hidden = !values.size;
    tooltip.textContent = [...values].map(describe).filter(Boolean).join("\n");
    tooltip.style.left = Math.max(Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20), 0) + "px";
    tooltip.style.top = Math.min(event.clientY + 14, innerHeight - tooltip.offsetHeight - 4) + "px";
  });
  plot.addEventListener("mouseleave", () => (tooltip.hidden = true));
  plot.addEventListener("click", (event) => {
    const sample = under(event).get("Sample");
    if (sample !== undefined) openSample(sample);
  });
}
addEventListener("wheel", () => (tooltip.hidden = true));
