// The Submit page: the editor's line numbers, and faults shown where they are.
(() => {
  const form = document.getElementById("draft");
  const { text, mode } = form.elements;
  const numbers = document.getElementById("line-numbers");
  const changed = () => form.dispatchEvent(new Event("input"));
  let faultyLine = 0;

  // Only the numbers in view are drawn, since a list of items may have a million lines.
  function drawNumbers() {
    const height = parseFloat(getComputedStyle(text).lineHeight);
    const first = Math.floor(text.scrollTop / height);
    const last = Math.min(text.value.split("\n").length, first + text.clientHeight / height + 2);
    numbers.replaceChildren();
    for (let line = first + 1; line <= last; line++) {
      numbers.appendChild(document.createElement(line === faultyLine ? "mark" : "span")).textContent = line;
    }
    numbers.style.translate = `0 ${first * height - text.scrollTop}px`;
    text.style.setProperty("--line-at", faultyLine ? faultyLine - 1 : -9);
  }

  function goToFaultyLine() {
    const start = text.value.split("\n", faultyLine - 1).reduce((sum, line) => sum + line.length + 1, 0);
    text.setSelectionRange(start, start);
    text.scrollTop = (faultyLine - 4) * parseFloat(getComputedStyle(text).lineHeight);
  }

  function showFault(focus) {
    document.getElementById("field-fault")?.remove();
    for (const field of form.querySelectorAll("[aria-invalid]")) field.removeAttribute("aria-invalid");
    const fault = document.getElementById("fault");
    const field = form.elements[fault?.dataset.field];
    faultyLine = Number(fault?.dataset.line ?? 0);
    drawNumbers();
    if (!field?.closest?.(".field")) return;
    const note = Object.assign(document.createElement("p"), { id: "field-fault", className: "error-text" });
    note.textContent = fault.textContent;
    (field.closest(".editor") ?? field).after(note);
    field.setAttribute("aria-invalid", "true");
    field.setAttribute("aria-errormessage", note.id);
    if (focus) field.focus();
    if (focus && faultyLine) goToFaultyLine();
  }

  document.getElementById("preview").addEventListener("htmx:afterSwap", ({ detail }) => {
    showFault(detail.xhr.status !== 200);
  });
  form.addEventListener("input", drawNumbers);
  // A reset by the browser would bring back what a job or a template had filled in, without its files
  form.addEventListener("reset", (event) => {
    event.preventDefault();
    for (const field of form.querySelectorAll("input, select, textarea")) {
      if (field.type === "checkbox") field.checked = false;
      else if (!["mode", "nonce"].includes(field.name)) field.value = "";
    }
    setTimeout(changed);
  });
  text.addEventListener("scroll", drawNumbers);
  new ResizeObserver(drawNumbers).observe(text);

  document.getElementById("as-file").addEventListener("htmx:afterRequest", async ({ detail: { xhr } }) => {
    if (xhr.status !== 200 || !xhr.responseText) return;
    const differs = text.value.trim() && text.value !== xhr.responseText;
    if (differs && !(await ask("Replace the text that is in the editor?", "Replace"))) return;
    text.value = xhr.responseText;
    mode.value = "file";
    text.focus();
    changed();
  });

  // A file that the command names is the program, or an input of every job.
  document.getElementById("list-files").addEventListener("click", () => {
    const words = form.elements.command.value.split(/[\s<>=;|&"']+/).map((word) => word.replace(/^\.\//, ""));
    const names = [...form.querySelectorAll("[data-remove]")].map((button) => button.dataset.remove);
    form.elements.values.value = names.filter((name) => !words.includes(name)).join("\n");
    changed();
  });
})();
