// Applies a live page's pushes in place, so that ticks, focus, scroll positions and typed text survive them.
(() => {
  const SIGNED_OUT = 4401; // see console/live/sockets.py
  const SILENCE_MS = 15000; // three missed heartbeats

  function morph(old, fresh) {
    if (old.isEqualNode(fresh) || old.matches?.("[data-keep]")) return;
    if (!(old instanceof Element)) {
      old.nodeValue = fresh.nodeValue;
      return;
    }
    const setByUser = (name) => name === "open" && old.matches("details, dialog");
    for (const { name } of [...old.attributes]) {
      if (!fresh.hasAttribute(name) && !setByUser(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value && !setByUser(name)) old.setAttribute(name, value);
    }
    morphChildren(old, fresh);
  }

  // Children are paired by id, and those without one in order among their kind.
  function morphChildren(parent, fresh) {
    const keyOf = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
    const unused = Map.groupBy(parent.childNodes, keyOf);
    const pairs = [...fresh.childNodes].map((node) => [unused.get(keyOf(node))?.shift(), node]);
    const kept = new Set();
    for (const node of [...unused.values()].flat()) {
      if (node.matches?.("tr:has(input:checked)")) {
        node.classList.add("stale");
        kept.add(node);
      } else node.remove();
    }
    let next = parent.firstChild;
    for (const [old, node] of pairs) {
      while (kept.has(next)) next = next.nextSibling;
      if (old && old === next) next = next.nextSibling;
      else parent.insertBefore(old ?? node, next);
      if (old) morph(old, node);
    }
  }

  function apply(html) {
    const focused = document.activeElement;
    const holder = document.createElement("template");
    holder.innerHTML = html;
    for (const fresh of [...holder.content.children]) {
      const old = document.getElementById(fresh.id);
      if (!old) continue;
      morph(old, fresh);
      htmx.process(old);
      htmx.trigger(old, "pushed");
    }
    if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
  }

  // hx-swap="morph" does the same with the answer to a request.
  htmx.defineExtension("morph", {
    isInlineSwap: (style) => style === "morph",
    handleSwap(style, target, fragment) {
      if (style !== "morph") return false;
      morph(target, fragment.firstElementChild);
      return [target];
    },
  });

  let watchdog, warning;

  function showConnected(connected) {
    document.documentElement.dataset.live = connected ? "on" : "off";
    clearTimeout(warning);
    const notice = document.querySelector("#connection .notice");
    if (connected) notice.hidden = true;
    else warning = setTimeout(() => (notice.hidden = false), 300); // leaving the page closes its socket too
  }

  function reconnect() {
    const socket = document.querySelector("#live[ws-connect]");
    if (!socket) return;
    showConnected(false);
    htmx.swap(socket, socket.outerHTML, { swapStyle: "outerHTML" });
  }

  htmx.config.wsReconnectDelay = (tries) => Math.min(500 * 2 ** tries, 4000) * (1 + Math.random() / 2);

  document.addEventListener("htmx:wsBeforeMessage", (event) => {
    event.preventDefault();
    apply(event.detail.message);
    showConnected(true);
    clearTimeout(watchdog);
    watchdog = setTimeout(reconnect, SILENCE_MS);
  });

  document.addEventListener("htmx:wsClose", (event) => {
    clearTimeout(watchdog);
    if (event.detail.event.code === SIGNED_OUT) location.reload();
    else showConnected(false);
  });

  window.addEventListener("pageshow", (event) => {
    if (event.persisted) reconnect();
  });
})();
