// A list's action waits for a ticked row. Django would answer with a warning, and drop the reason that was typed.
(() => {
  const form = document.getElementById("changelist-form");
  const go = form.elements.index;
  if (!go) return;

  const update = () => (go.disabled = !form.querySelector(".action-select:checked"));
  form.addEventListener("change", update);
  addEventListener("pageshow", update);
})();
