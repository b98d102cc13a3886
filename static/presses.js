// A double click, or a double Enter, presses once. By the second press the button may have turned into its
// opposite, or a dialog or the next row may have taken its place.
(() => {
  const BUTTON = "button, .button, [type=submit]";
  const DOUBLE_CLICK_MS = 500;
  const DOUBLE_KEY_MS = 400;
  const SAME_SPOT_PX = 2;
  const RESEND_MS = 10000;

  let lastClick = null; // { label, x, y, at }, where the label is undefined unless a button was clicked
  let lastKeyPressAt = -Infinity;
  const sentAt = new Map(); // by form

  const labelAt = ({ target }) => target.closest?.(BUTTON)?.textContent;

  function isSecondClick(event) {
    const label = labelAt(event);
    if (!lastClick) return event.detail > 1; // the first click led to this page
    if (event.detail > 1) return label !== undefined || lastClick.label !== undefined;
    // Not every browser counts taps, so a button that has just changed under the finger is also spared
    const hasChanged = label !== undefined && lastClick.label !== undefined && label !== lastClick.label;
    const distance = Math.hypot(event.x - lastClick.x, event.y - lastClick.y);
    return hasChanged && distance <= SAME_SPOT_PX && event.timeStamp - lastClick.at < DOUBLE_CLICK_MS;
  }

  function ignore(event) {
    event.preventDefault();
    event.stopImmediatePropagation();
  }

  function onPointerClick(event) {
    if (isSecondClick(event)) ignore(event);
    else lastClick = { label: labelAt(event), x: event.x, y: event.y, at: event.timeStamp };
    forgetKeyPress();
  }

  // Enter or Space on a button is a click, and so is Enter in a field of its form.
  function onKeyClick(event) {
    if (labelAt(event) === undefined) return;
    if (event.timeStamp - lastKeyPressAt < DOUBLE_KEY_MS) ignore(event);
    lastKeyPressAt = event.timeStamp;
  }

  function forgetKeyPress() {
    lastKeyPressAt = -Infinity;
  }

  const listenFirst = (type, handle) => window.addEventListener(type, handle, { capture: true });

  listenFirst("click", (event) => {
    if (event.detail) onPointerClick(event);
    else if (event.isTrusted) onKeyClick(event);
  });

  // Or the second click would take the focus from a dialog that the first has opened
  listenFirst("mousedown", (event) => isSecondClick(event) && event.preventDefault());

  listenFirst("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") forgetKeyPress();
    else if (event.key === "Enter" && event.repeat && !event.target.matches("textarea")) event.preventDefault();
  });

  // Whoever has moved the focus means the next press. A dialog moves it too, as it opens and closes.
  listenFirst("focusin", ({ target, relatedTarget }) => {
    if (relatedTarget && relatedTarget.closest("dialog") === target.closest("dialog")) forgetKeyPress();
  });

  listenFirst("input", ({ target }) => {
    forgetKeyPress();
    sentAt.delete(target.form);
  });

  // A form that the browser sends itself stays on the page until the answer comes. The user may also have
  // stopped it, of which no event tells, so it can be sent again after a while.
  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (event.defaultPrevented || !form.matches("[method=post]")) return;
    if (event.timeStamp - (sentAt.get(form) ?? -Infinity) < RESEND_MS) event.preventDefault();
    else sentAt.set(form, event.timeStamp);
  });

  window.addEventListener("pageshow", ({ persisted }) => persisted && sentAt.clear());
})();
