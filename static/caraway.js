// Behaviour that all pages share. Templates ask for it with data- attributes, since no inline script may run.
(() => {
  const root = document.documentElement;
  const dialog = document.getElementById("dialog");
  const notices = document.getElementById("notices");

  function on(type, selector, handle) {
    document.addEventListener(type, (event) => {
      const element = event.target.closest?.(selector);
      if (element) handle(element, event);
    });
  }

  on("click", "[data-switch-theme]", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
    document.cookie = `theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
  });

  on("click", "[data-copy]", async (button) => {
    const source = document.querySelector(button.dataset.copy);
    getSelection().selectAllChildren(source); // plain HTTP has no clipboard, so the user can copy this
    await navigator.clipboard?.writeText(source.value ?? source.textContent.trim());
  });

  function closeMenus(except) {
    for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu === except;
  }

  document.addEventListener("click", ({ target }) => {
    closeMenus(target.closest(".menu > div :is(a, button)") ? null : target.closest(".menu"));
  });

  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") closeMenus();
    if (event.key === "/" && !event.target.matches("input, textarea, select")) {
      event.preventDefault();
      document.getElementById("search")?.focus();
    }
  });

  on("htmx:configRequest", "form[data-filter]", (form, { detail }) => {
    for (const [name, value] of [...detail.formData]) if (!value) detail.formData.delete(name);
  });

  // With no row ticked, an action uses the filter that is typed in the form, which is then applied to the table

  const noneTicked = () => !document.querySelector("[data-tick]:checked");
  let filterEdited = false;

  on("input", "form[data-filter]", () => (filterEdited = true));
  on("htmx:afterRequest", "form[data-filter]", (form, { detail }) => {
    if (detail.xhr.status === 200) filterEdited = false;
  });

  on("htmx:confirm", "[data-bulk]", (bulk, event) => {
    const halfTyped = document.querySelector("form[data-filter] input:invalid"); // it would be sent as empty
    if (!halfTyped || !noneTicked()) return;
    event.preventDefault();
    halfTyped.closest("details")?.setAttribute("open", "");
    halfTyped.reportValidity();
  });

  on("htmx:afterRequest", "[data-bulk]", () => {
    if (filterEdited && noneTicked()) document.querySelector("form[data-filter]").requestSubmit();
  });

  // Ticked rows

  function countTicks() {
    const boxes = [...document.querySelectorAll("[data-tick]")];
    const ticked = boxes.filter((box) => box.checked).length;
    for (const label of document.querySelectorAll("[data-tick-count]")) {
      label.textContent = ticked ? `${ticked} ticked:` : label.dataset.tickCount;
    }
    for (const all of document.querySelectorAll("[data-tick-all]")) {
      all.checked = ticked > 0 && ticked === boxes.length;
      all.indeterminate = ticked > 0 && !all.checked;
    }
  }

  function clearTicks() {
    for (const box of document.querySelectorAll("[data-tick]")) box.checked = false;
    for (const row of document.querySelectorAll("tr.stale")) row.remove();
    countTicks();
  }

  on("change", "[data-tick-all]", (all) => {
    for (const box of document.querySelectorAll("[data-tick]")) box.checked = all.checked;
    countTicks();
  });
  on("change", "[data-tick]", countTicks);
  document.addEventListener("pushed", countTicks);
  document.addEventListener("done", clearTicks);
  window.addEventListener("pageshow", countTicks);

  // Notices, and the dialog

  function raiseNotices() {
    notices.hidePopover();
    notices.showPopover(); // above a dialog that opened since
    const latest = notices.lastElementChild;
    if (latest.matches(".success") || dialog.open) setTimeout(() => latest.remove(), 6000);
    const toasts = [...notices.querySelectorAll(".notice:not([data-request-notice])")];
    for (const toast of toasts.slice(0, -3)) toast.remove();
  }

  notices.showPopover();
  on("click", "[data-dismiss]", (button) => button.closest(".notice").remove());
  on("click", "[data-close]", () => dialog.close());
  document.addEventListener("done", () => dialog.close());
  dialog.addEventListener("close", () => dialog.open || dialog.replaceChildren());

  document.addEventListener("htmx:afterSwap", ({ detail }) => {
    if (detail.target === notices) raiseNotices();
    if (detail.target === dialog && !dialog.open) dialog.showModal();
  });
})();
