// The form of a page that submits: what was typed survives a reload, and Ctrl+Enter sends it.
(() => {
  const form = document.getElementById("draft");
  const DRAFT = `draft:${form.dataset.user}:${location.pathname}${location.search}`;

  function keep() {
    const fields = [...new FormData(form)].filter(([name]) => name !== "nonce");
    try {
      sessionStorage.setItem(DRAFT, JSON.stringify(fields));
    } catch {
      sessionStorage.removeItem(DRAFT); // too large to keep, and an older draft would mislead
    }
  }

  const kept = new Map(JSON.parse(sessionStorage.getItem(DRAFT) ?? "[]"));
  for (const [name, value] of kept) {
    if (form.elements[name]) form.elements[name].value = value;
  }
  if (kept.size) for (const box of form.querySelectorAll("[type=checkbox]")) box.checked = kept.has(box.name);
  // On the document, since a field may stand outside its form
  document.addEventListener("input", ({ target }) => (target.form ?? target) === form && keep(), { capture: true });
  form.addEventListener("files-changed", keep);
  form.addEventListener("htmx:beforeOnLoad", ({ detail }) => {
    if (detail.elt === form && detail.xhr.getResponseHeader("HX-Redirect")) sessionStorage.removeItem(DRAFT);
  });

  // A half-typed date or number is sent as empty, so the server could not refuse it.
  form.addEventListener("htmx:confirm", (event) => {
    const unread = [...form.elements].find((field) => field.validity?.badInput && field.offsetParent);
    if (!unread || !["draft", "as-file"].includes(event.detail.elt.id)) return;
    event.preventDefault();
    unread.reportValidity();
  });

  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) document.getElementById("queue").click();
  });
})();
