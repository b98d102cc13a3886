// What becomes of an htmx request that fails. A read is tried again. A write is left for the user to repeat.
(() => {
  const SLOW_MS = 10000; // then the page says that it is still waiting
  const READ_TIMEOUT_MS = 15000; // longer than the server waits for an agent
  const WRITE_TIMEOUT_MS = 90000; // longer than it waits for an attached pool
  const LONGEST_PAUSE_MS = 5000;

  const dialog = document.getElementById("dialog");
  const retries = new Map(); // by target, until it has its answer: { count, timer }
  const awaited = new Map(); // by element: the request that the user has made with it

  // A request that an element makes on load must be safe to repeat, even as a POST.
  const isAutomatic = (element) => /\bload\b/.test(element.getAttribute("hx-trigger"));

  // The request for a dialog is not retried: a dialog that opened late would take the keys from other work.
  const isRetried = ({ elt, verb, target }) => isAutomatic(elt) || (verb === "get" && target !== dialog);

  const isToast = (xhr) => xhr.getResponseHeader("HX-Retarget") === "#notices";

  // Not a proxy's error page. See console/common/middleware.py.
  const isFromCaraway = (xhr) => ["Caraway-Page", "HX-Retarget"].some((name) => xhr.getResponseHeader(name));

  const isUnanswered = (xhr) => xhr.status === 0 || (xhr.status >= 400 && !isFromCaraway(xhr));
  const isSignedOut = (xhr) => xhr.status === 401 && isFromCaraway(xhr);
  const isTransient = (xhr) => isUnanswered(xhr) || isSignedOut(xhr) || xhr.status === 429 || xhr.status >= 500;

  function causeOf(xhr) {
    if (isToast(xhr)) return new DOMParser().parseFromString(xhr.responseText, "text/html").body.textContent.trim();
    return xhr.status ? `The server did not answer (HTTP ${xhr.status}).` : "The server did not answer.";
  }

  // Notices, from templates/parts/request_notices.html

  const shown = (kind) => document.querySelector(`[data-request-notice="${kind}"]`);
  const hide = (kind) => shown(kind)?.remove();

  function show(kind, cause) {
    const place = dialog.open ? dialog : document.getElementById("notices"); // behind a dialog, all is inert
    if (shown(kind)?.parentElement !== place) {
      hide(kind);
      place.append(document.getElementById(kind).content.cloneNode(true));
      if (dialog.open) dialog.scrollTop = dialog.scrollHeight;
    }
    const slot = shown(kind).querySelector("[data-cause]");
    if (cause && slot.textContent !== cause) slot.textContent = cause; // or a screen reader would say it again
  }

  // Retries

  function retryLater({ elt, verb, path, target }) {
    const count = (retries.get(target)?.count ?? 0) + 1;
    const pause = Math.min(250 * 2 ** count, LONGEST_PAUSE_MS) * (1 + Math.random() / 4);
    const retry = () => {
      htmx.ajax(verb, path, { source: elt }).catch(() => {}); // a failure comes to endedRetried
      if (!elt.matches(".htmx-request")) stopRetrying(target); // htmx sent nothing, as the element has gone
    };
    retries.set(target, { count, timer: setTimeout(retry, pause) });
    target.classList.add("retrying");
  }

  function stopRetrying(target) {
    clearTimeout(retries.get(target)?.timer);
    if (retries.delete(target)) target.classList.remove("retrying");
    if (!retries.size) hide("retrying");
  }

  // An ended sign-in

  function hasUnsavedInput() {
    const fields = [...document.querySelectorAll(":is(input, textarea):not([role=search] *)")];
    const isTyped = (field) => !field.matches("[type=checkbox], [type=radio]") && field.value !== field.defaultValue;
    return dialog.open || fields.some(isTyped);
  }

  function signedOut() {
    if (hasUnsavedInput()) show("signed-out");
    else location.reload(); // which leads to the sign-in page, and then back
  }

  // Signing in again, in another tab, changes the CSRF token. No script can read its cookie, so each new page
  // tells the others.
  const tokens = new BroadcastChannel("csrf-token");
  tokens.postMessage(JSON.parse(document.body.getAttribute("hx-headers"))["X-CSRFToken"]);

  function renewToken({ data: token }) {
    if (!token) return;
    document.body.setAttribute("hx-headers", JSON.stringify({ "X-CSRFToken": token }));
    for (const field of document.getElementsByName("csrfmiddlewaretoken")) field.value = token;
  }

  tokens.addEventListener("message", renewToken);
  document.addEventListener("signed-out", signedOut);
  document.addEventListener("htmx:wsOpen", () => hide("signed-out"));

  // The life of a request

  function endedRetried(request, xhr) {
    if (!isTransient(xhr)) {
      stopRetrying(request.target);
      return;
    }
    retryLater(request);
    if (isSignedOut(xhr)) signedOut();
    else show("retrying", causeOf(xhr));
  }

  function endedOther(request, xhr) {
    // The page stays for a while after an answer that sends the browser elsewhere
    const leaves = ["HX-Redirect", "HX-Refresh"].some((name) => xhr.getResponseHeader(name));
    if (!leaves && awaited.get(request.elt) === request) awaited.delete(request.elt);
    const isWrite = request.verb !== "get";
    if (isSignedOut(xhr) && !isWrite) signedOut();
    else if (isSignedOut(xhr)) show("signed-out", "That was not done.");
    else if (isUnanswered(xhr)) show(isWrite ? "in-doubt" : "no-answer", causeOf(xhr));
  }

  // htmx looks for a toast's place from the element that asked, and fails if a push has removed that.
  function toastWithoutElement(event) {
    const { xhr, requestConfig: request } = event.detail;
    if (request.elt.isConnected || !isToast(xhr)) return;
    event.preventDefault();
    if (isSignedOut(xhr) || isRetried(request)) return;
    const target = document.getElementById("notices");
    htmx.swap(target, xhr.responseText, { swapStyle: "beforeend" }, { eventInfo: { target } });
  }

  // htmx would queue a second press, and send it once the first had its answer.
  document.addEventListener("htmx:confirm", (event) => {
    if (awaited.get(event.detail.elt)?.path === event.detail.path) event.preventDefault();
  });

  document.addEventListener("htmx:configRequest", ({ detail: request }) => {
    const count = retries.get(request.target)?.count ?? 0;
    request.timeout = isRetried(request) ? READ_TIMEOUT_MS * Math.min(count + 1, 4) : WRITE_TIMEOUT_MS;
  });

  // This listens to the XMLHttpRequest, since htmx's events are lost once a push has removed their element.
  document.addEventListener("htmx:beforeSend", ({ detail: { xhr, requestConfig: request } }) => {
    const retried = isRetried(request);
    let aborted = false; // by a newer request, or by leaving the page
    let slow;
    if (retried) clearTimeout(retries.get(request.target)?.timer);
    else {
      awaited.set(request.elt, request);
      hide("no-answer");
      hide("in-doubt");
      slow = setTimeout(() => show("slow"), SLOW_MS);
    }
    request.elt.addEventListener("htmx:beforeOnLoad", toastWithoutElement);
    xhr.addEventListener("abort", () => (aborted = true));
    xhr.addEventListener("loadend", () => {
      clearTimeout(slow);
      if (!retried) hide("slow");
      if (!isTransient(xhr)) hide("signed-out");
      if (aborted && retried) stopRetrying(request.target);
      else if (aborted) awaited.delete(request.elt);
      else if (retried) endedRetried(request, xhr);
      else endedOther(request, xhr);
    });
  });

  // Caraway's own refusals are made to be shown, as a toast or as a form with its errors.
  document.addEventListener("htmx:beforeSwap", ({ detail }) => {
    const { xhr, requestConfig: request } = detail;
    if (xhr.status < 400 || isUnanswered(xhr) || isSignedOut(xhr)) return;
    if (isRetried(request) && isTransient(xhr)) return;
    if (isToast(xhr) && isAutomatic(request.elt) && dialog.contains(request.elt)) show("stopped", causeOf(xhr));
    else Object.assign(detail, { shouldSwap: true, isError: false });
  });

  window.addEventListener("pageshow", ({ persisted }) => persisted && awaited.clear());
})();
