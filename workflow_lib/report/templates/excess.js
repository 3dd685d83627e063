// One sample against the controls.
const comparison = data.comparison && unpackAll(data.comparison.packed);
const compared = Boolean(data.comparison?.made);
const CALLED = ["raised", "relative", "lowered"];

const signed = (value) => (value * data.nudge >= 0.00005 ? "+" : "") + percent(value);
const stateOf = (sample, type) => (compared ? cell(comparison.state, sample, type) : "");

function callLabel(state, words) {
  const look = [...CALLED, "normal"].includes(state) ? state : "doubtful";
  return words && element("span", { className: `call ${look}` }, words);
}

function resultBanner(sample) {
  const [role, reasons] = [comparison.role(sample), comparison.reasons(sample)];
  const against = role === "patient" ? `Compared with ${data.comparison.controls} controls.` : `A ${role}, compared with the others.`;
  const told = data.verdicts[sample] === "fail" ? [] : [compared && against, reasons && reasons[0].toUpperCase() + reasons.slice(1) + "."];
  const remark = element("small", {}, told.filter(Boolean).join(" "));
  return element("p", { className: `result ${comparison.tone(sample)}` }, comparison.finding(sample), " ", remark);
}

// The called types first, and then those that come nearest to being raised.
function typesByCall(sample) {
  const rank = (type) => (CALLED.indexOf(stateOf(sample, type)) + 1 || CALLED.length + 1);
  const excess = (type) => cell(comparison.excess, sample, type);
  const size = (type) => (rank(type) <= CALLED.length ? Math.abs(excess(type)) : excess(type) / cell(comparison.detection_limit, sample, type));
  const types = [...data.types.keys()].filter((type) => stateOf(sample, type));
  return types.sort((a, b) => rank(a) - rank(b) || size(b) - size(a));
}

function callColumns(sample, types) {
  const names = ["excess", "lower", "upper", "detection_limit", "words"];
  const [excess, lower, upper, limit, words] = names.map((name) => (type) => cell(comparison[name], sample, type));
  const { low, high } = comparison;
  const usual = types.map(high).sort((a, b) => a - b)[types.length >> 1];
  const scale = stretched([excess, lower, upper, low, high].flatMap((values) => types.map(values)), Math.max(usual, 1e-4), 0.17);
  const drawing = (type) =>
    track(
      signed(excess(type)),
      ["range", scale(low(type)), scale(high(type))],
      ["zero", scale(0), null],
      ["interval", scale(lower(type)), scale(upper(type))],
      [`point ${stateOf(sample, type)}`, scale(excess(type)), null],
    );
  return [
    ["Cell type", "text", typeLabel],
    ["Call", "phrase", (type) => callLabel(stateOf(sample, type), words(type))],
    ["Excess", "number", (type) => signed(excess(type))],
    [ruler(scale), "drawing", drawing],
    ["95% interval", "number", (type) => span(lower(type), upper(type))],
    ["Controls' range", "number", (type) => span(low(type), high(type))],
    ["Detection limit", "number", (type) => percent(limit(type))],
  ];
}
