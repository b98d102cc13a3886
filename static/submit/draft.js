// The form of a page that submits: what was typed survives a reload, and Ctrl+Enter sends it.
(() => {
  const form = document.getElementById("draft");
  const DRAFT_KEY = `draft:${form.dataset.user}:${location.pathname}${location.search}`;
  const EARLIER_KEY = `earlier-${DRAFT_KEY}`;
  const offer = document.getElementById("earlier-draft"); // only on a page that a job or a template fills in
  const isDraftField = ({ name, type, checked }) => name && name !== "nonce" && (type !== "radio" || checked);
  let isEdited = false;

  const read = (key) => JSON.parse(sessionStorage.getItem(key) ?? "null");

  function write(key, draft) {
    sessionStorage.removeItem(key); // if this one is too large to keep, an older one would mislead
    try {
      if (draft) sessionStorage.setItem(key, JSON.stringify(draft));
    } catch {}
  }

  function save() {
    const valueOf = (field) => (field.type === "checkbox" ? field.checked : field.value);
    const fields = [...form.elements].filter(isDraftField).map((field) => [field.name, valueOf(field)]);
    write(DRAFT_KEY, { fields, isEdited });
  }

  function restore(draft) {
    isEdited = draft.isEdited;
    for (const [name, value] of draft.fields ?? []) {
      const field = form.elements[name];
      if (field) field[field.type === "checkbox" ? "checked" : "value"] = value;
    }
  }

  // Following a link to a job or a template asks for it as it is. A reload, or Back, asks for the edits.
  const draft = read(DRAFT_KEY);
  if (offer && performance.getEntriesByType("navigation")[0].type === "navigate") {
    write(DRAFT_KEY, null);
    if (draft?.isEdited) write(EARLIER_KEY, draft);
  } else if (draft) restore(draft);

  if (offer) offer.hidden = !read(EARLIER_KEY);
  offer?.addEventListener("click", ({ target }) => {
    if (!target.closest("button")) return;
    const earlier = read(EARLIER_KEY);
    write(EARLIER_KEY, null);
    offer.hidden = true;
    if (!target.closest("#restore-draft")) return;
    if (isEdited) write(EARLIER_KEY, read(DRAFT_KEY));
    write(DRAFT_KEY, earlier);
    location.reload();
  });

  // On the document, since a field may stand outside its form
  document.addEventListener("input", ({ target }) => {
    if ((target.form ?? target) !== form) return;
    isEdited = true;
    save();
  }, { capture: true });
  form.addEventListener("files-changed", save);
  form.addEventListener("htmx:beforeOnLoad", ({ detail }) => {
    if (detail.elt === form && detail.xhr.getResponseHeader("HX-Redirect")) write(DRAFT_KEY, null);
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
