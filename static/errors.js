// When the server refuses a form, brings its first error into view and focus, whether the page was loaded anew or not.
(() => {
  const FIELD = '[aria-invalid="true"]';
  const MESSAGE = '[role="alert"]:not(:empty), .notice.error';

  function showField(field) {
    const box = field.closest(".field") ?? field;
    field.closest("details")?.setAttribute("open", "");
    field.focus({ preventScroll: true });
    box.scrollIntoView({ block: "center" });
    box.querySelector(".error-text")?.scrollIntoView({ block: "nearest" }); // the field may be taller than the screen
  }

  // For an error that is no one field's. A form that names the field to start from, as Sign in does, keeps to that.
  function showMessage(message) {
    message.tabIndex = -1;
    (message.closest("form")?.querySelector("[autofocus]") ?? message).focus({ preventScroll: true });
    message.scrollIntoView({ block: "nearest" });
  }

  function showFirstError(root) {
    // The Submit page's own script marks and focuses a field outside the part that was swapped
    const field = root.querySelector(FIELD) ?? document.activeElement.closest(FIELD);
    const message = root.matches(MESSAGE) ? root : root.querySelector(MESSAGE);
    if (field) showField(field);
    else if (message) showMessage(message);
  }

  addEventListener("DOMContentLoaded", () => {
    const refused = document.querySelector(`form:has(${FIELD}, ${MESSAGE})`);
    if (refused) showFirstError(refused);
  });

  // A GET is a filter that is still being typed, and a toast is in view already
  document.addEventListener("htmx:afterSettle", ({ target, detail }) => {
    const wasRefused = detail.xhr?.status >= 400 && detail.requestConfig.verb !== "get";
    if (wasRefused && !target.closest("#notices")) showFirstError(target);
  });
})();
