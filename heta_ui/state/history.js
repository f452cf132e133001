// Streamlit pushes a history entry for each write of the query string and for each page switch,
// and one user action can cause several. Only the first one is pushed; the others replace it.
(() => {
  if (Object.hasOwn(history, "pushState")) return;
  const pushState = history.pushState.bind(history);
  let hasPendingAction = false;
  for (const type of ["pointerup", "click", "keydown", "input", "drop"]) {
    addEventListener(type, () => (hasPendingAction = true), { capture: true });
  }
  addEventListener("popstate", () => (hasPendingAction = false));
  history.pushState = (...parameters) => {
    if (hasPendingAction) pushState(...parameters);
    else history.replaceState(...parameters);
    hasPendingAction = false;
  };
})();
