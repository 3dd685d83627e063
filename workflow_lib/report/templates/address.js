// Each sample has an address, #sample=NAME. Any other place in the history remembers the sample that was open there.
const namedSample = () => new URLSearchParams(location.hash.slice(1)).get("sample");

const TITLE = document.title;
let opener = null; // the link that last opened a sample, and the address that it was followed from

function followAddress() {
  const name = namedSample() ?? history.state?.sample ?? data.samples[shown] ?? data.samples[data.firstSample];
  history.replaceState({ sample: name }, "");
  byId("no-sample").textContent = `This report has no sample named “${name}”. Choose one from the menu.`;
  const sample = data.samples.indexOf(name);
  if (sample !== shown || sample < 0) showSample(sample);
  document.title = namedSample() === null ? TITLE : `${name} - ${TITLE}`;
  // A browser may have put back a menu's earlier choice.
  sampleChoice.selectedIndex = shown;
  typeChoice.value = markersShown;
}

function chooseSample(sample) {
  location.hash = new URLSearchParams({ sample: data.samples[sample] });
  followAddress();
}

const goToSample = () => goTo(byId(shown < 0 ? "no-sample" : "sample-name"), byId("samples"));

function openSample(name) {
  if (!data.samples.includes(name)) return; // a control from a table of its own
  opener = { link: document.activeElement, hash: location.hash };
  chooseSample(data.samples.indexOf(name));
  goToSample();
}

function arrive() {
  followAddress();
  const { top, bottom } = byId("samples").getBoundingClientRect();
  if (namedSample() === null) {
    if (opener?.hash === location.hash) opener.link.focus({ preventScroll: true });
  } else if (top > innerHeight || bottom < 100) goToSample();
  else if (!byId("samples").contains(document.activeElement)) byId("sample-name").focus({ preventScroll: true });
  setTimeout(followAddress);
}

sampleChoice.addEventListener("change", () => chooseSample(sampleChoice.selectedIndex));
byId("previous").addEventListener("click", () => chooseSample(shown - 1));
byId("next").addEventListener("click", () => chooseSample(shown + 1));
document.addEventListener("click", ({ target }) => target.matches("button.sample") && openSample(target.textContent));
addEventListener("hashchange", arrive);
addEventListener("pageshow", arrive);
followAddress();
