// Starts the parts that this page has, and keeps them in step with the controls and the browser's history.

async function start() {
  const data = await readData();
  if (data.tests) {
    prepareTests(data);
    if (byId("cell-types")) startOverview(data);
    startExplorer(data);
    startGene(data);
  }
  if (data.geneSets) startGeneSets(data);
  if (data.proportions) startProportions(data.proportions);
  if (data.variance) startVariance(data);
  if (data.inspection) startSamples(data);
  if (data.trends) startTrends(data);

  for (const control of document.querySelectorAll("[data-state]")) {
    const key = control.dataset.state;
    control.oninput = control.onchange = () => {
      const value = typeof state[key] === "number" ? Number(control.value) : control.value;
      if (value !== state[key]) update({ [key]: value });
    };
  }
  // A browser may put its own memory of the controls back, so they are set again whenever the page is shown.
  // What was chosen in another report of the same file name does not apply.
  const width = () => ({ width: document.body.clientWidth });
  const restore = () => update({ ...(history.state?.report === data.id && history.state), report: data.id, ...width() });
  const initial = { ...state };
  addEventListener("pageshow", restore);
  addEventListener("popstate", () => {
    if (history.state?.report === data.id) for (const key of Object.keys(state)) state[key] = initial[key];
    restore();
  });
  addEventListener("resize", () => requestAnimationFrame(() => width().width !== state.width && update(width())));
  restore();
  followSections();
  document.body.setAttribute("aria-busy", "false");
}

// Marks the link of the section that is being read.
function followSections() {
  const links = [...document.querySelectorAll("nav a")];
  const mark = () => {
    const current = links.findLast((each) => byId(each.hash.slice(1)).getBoundingClientRect().top < innerHeight / 3);
    for (const each of links) each.setAttribute("aria-current", each === (current ?? links[0]));
  };
  addEventListener("scroll", mark, { passive: true });
  mark();
}

start().catch((error) => {
  byId("failure").hidden = false;
  throw error;
});
