// Asks a yes-or-no question in the console's own dialog, where the browser's would look foreign.
(() => {
  const dialog = document.getElementById("question");

  // Resolves to whether the user pressed the button that has this word.
  window.ask = (question, word) => {
    dialog.querySelector("p").textContent = question;
    dialog.querySelector("[value=yes]").textContent = word;
    dialog.returnValue = "";
    dialog.showModal();
    return new Promise((resolve) => {
      dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
    });
  };

  // An element with hx-confirm gives the button's word in data-confirm-word.
  document.addEventListener("htmx:confirm", async (event) => {
    const { elt, question, issueRequest } = event.detail;
    if (!question || event.defaultPrevented) return;
    event.preventDefault();
    if (await ask(question, elt.dataset.confirmWord ?? "OK")) issueRequest(true);
  });
})();
