// The form of a page that submits: what was typed survives a reload, and Ctrl+Enter sends it.
(() => {
  const form = document.getElementById("draft");
  const DRAFT_KEY = `draft:${form.dataset.user}:${location.pathname}${location.search}`;

  function saveDraft() {
    const fields = [...new FormData(form)].filter(([name]) => name !== "nonce");
    try {
      sessionStorage.setItem(DRAFT_KEY, JSON.stringify(fields));
    } catch {
      sessionStorage.removeItem(DRAFT_KEY); // too large to keep, and an older draft would mislead
    }
  }

  const saved = new Map(JSON.parse(sessionStorage.getItem(DRAFT_KEY) ?? "[]"));
  for (const [name, value] of saved) {
    if (form.elements[name]) form.elements[name].value = value;
  }
  if (saved.size) for (const box of form.querySelectorAll("[type=checkbox]")) box.checked = saved.has(box.name);
  // On the document, since a field may stand outside its form
  const saveIfOfThisForm = ({ target }) => (target.form ?? target) === form && saveDraft();
  document.addEventListener("input", saveIfOfThisForm, { capture: true });
  form.addEventListener("files-changed", saveDraft);
  form.addEventListener("htmx:beforeOnLoad", ({ detail }) => {
    if (detail.elt === form && detail.xhr.getResponseHeader("HX-Redirect")) sessionStorage.removeItem(DRAFT_KEY);
  });

  // A half-typed date or number is sent as empty, so the server could not refuse it.
  form.addEventListener("htmx:confirm", (event) => {
    const halfTyped = [...form.elements].find((field) => field.validity?.badInput && field.offsetParent);
    if (!halfTyped || !["draft", "as-file"].includes(event.detail.elt.id)) return;
    event.preventDefault();
    halfTyped.reportValidity();
  });

  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) document.getElementById("queue").click();
  });
})();
