const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

// The reverse of packing.py: a function from an index to its value. A single value stands for all.
function unpack(packed) {
  const text = atob(packed.bytes);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const values = packed.steps ? new Uint16Array(bytes.buffer) : new Float32Array(bytes.buffer);
  const at = (i) => {
    const value = values[values.length === 1 ? 0 : i];
    if (packed.names) return packed.names[value];
    if (!packed.steps) return value;
    return value === 65535 ? NaN : value && packed.steps > 1 ? (value - 0.5) / packed.steps : value;
  };
  return Object.assign(at, { size: values.length });
}

function unpackAll(packed) {
  return Object.fromEntries(Object.entries(packed).map(([name, values]) => [name, unpack(values)]));
}

// Strings become text nodes, so a name is never read as markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// These two round as wording.py does.
function percent(fraction) {
  const value = 100 * fraction * data.nudge;
  if (Math.abs(value) < 0.005) return "0.0%";
  return Number.isNaN(value) ? "" : value.toFixed(Math.abs(value) < 0.995 ? 2 : 1) + "%";
}

function span(from, to) {
  return Number.isNaN(from) || Number.isNaN(to) ? "" : `${percent(from)} to ${percent(to)}`;
}

function number(value) {
  const digits = Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return Number.isNaN(value) ? "" : (value * data.nudge).toLocaleString("en", digits);
}

// A value of an array of samples x types.
const cell = (values, sample, type) => values(sample * data.types.length + type);
const genomes = data.genomes ? unpack(data.genomes) : () => NaN; // per mL, by sample

