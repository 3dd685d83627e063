// Each sample has an address, #sample=NAME. Any other place in the history remembers the sample that was open there.
const namedSample = () => new URLSearchParams(location.hash.slice(1)).get("sample");

function followAddress() {
  const name = namedSample() ?? history.state?.sample ?? data.samples[shown] ?? data.samples[data.firstSample];
  history.replaceState({ sample: name }, "");
  byId("no-sample").textContent = `This report has no sample named “${name}”. Choose one from the menu.`;
  const sample = data.samples.indexOf(name);
  if (sample !== shown || sample < 0) showSample(sample);
  // A browser may have put back a menu's earlier choice.
  sampleChoice.selectedIndex = shown;
  typeChoice.value = markersShown;
}

function chooseSample(sample) {
  location.hash = new URLSearchParams({ sample: data.samples[sample] });
  followAddress();
}

function openSample(name) {
  chooseSample(data.samples.indexOf(name));
  byId("samples").scrollIntoView();
}

function arrive() {
  followAddress();
  const { top, bottom } = byId("samples").getBoundingClientRect();
  if (namedSample() !== null && (top > innerHeight || bottom < 100)) byId("samples").scrollIntoView();
  setTimeout(followAddress);
}

sampleChoice.addEventListener("change", () => chooseSample(sampleChoice.selectedIndex));
byId("previous").addEventListener("click", () => chooseSample(shown - 1));
byId("next").addEventListener("click", () => chooseSample(shown + 1));
document.addEventListener("click", ({ target }) => target.matches("button.sample") && openSample(target.textContent));
addEventListener("hashchange", arrive);
addEventListener("pageshow", arrive);
followAddress();
