// Applies a live page's pushes in place, so that ticks, focus, scroll positions and typed text survive them.
(() => {
  const SIGNED_OUT = 4401; // these two close codes are in console/live/sockets.py
  const GONE = 4404;
  const SILENCE_MS = 15000; // three missed heartbeats
  const CLOSED_MS = 7000; // longer than htmx waits before it connects again

  const TICK = "[type=checkbox], [type=radio]";

  // For each attribute that a user can change: whether this element's is theirs, so that a push leaves it alone.
  const SET_BY_USER = {
    open: (element) => element.matches("details, dialog"),
    checked: (element) => element.checked !== element.defaultChecked,
    selected: (element) => element.matches("option"),
    value: (element) => element.matches("input, textarea") && element.value !== element.defaultValue,
  };

  const callbacks = {
    beforeNodeMorphed: (old, fresh) => !old.matches?.("[data-keep]") && !old.isEqualNode(fresh),
    beforeAttributeUpdated: (name, element) => !SET_BY_USER[name]?.(element),
  };

  const findIn = (fresh, element) => fresh.querySelector(`[id="${CSS.escape(element.id)}"]`);

  // The row's table body in the push, found by the nearest id around the row. Null if the push has none.
  function findBodyIn(fresh, row) {
    const holder = row.parentElement.closest("[id]");
    const found = holder.id === fresh.id ? fresh : findIn(fresh, holder);
    return holder === row.parentElement ? found : found?.querySelector("tbody");
  }

  // A ticked row that the push lacks stays where it is, dimmed: a copy of it goes into the push.
  function keepTickedRows(old, fresh) {
    for (const row of old.querySelectorAll("tbody > tr[id]:has(input:checked)")) {
      if (findIn(fresh, row)) continue;
      row.classList.add("stale");
      let above = row.previousElementSibling;
      while (above && !findIn(fresh, above)) above = above.previousElementSibling;
      const copy = row.cloneNode(true);
      if (above) findIn(fresh, above).after(copy);
      else findBodyIn(fresh, row)?.prepend(copy);
    }
  }

  // A data-keep element starts afresh when its id changes. Idiomorph would reuse its children that have ids.
  function removeOutdatedKept(old, fresh) {
    for (const kept of old.querySelectorAll("[data-keep][id]")) {
      if (!findIn(fresh, kept)) kept.remove();
    }
  }

  // The element's counterpart in the push: one of its kind under the same id, by its label or else its position.
  function findCounterpart(fresh, element) {
    const holder = element.parentElement.closest("[id]");
    const freshHolder = holder.id === fresh.id ? fresh : findIn(fresh, holder);
    if (!freshHolder) return null;
    const isOfItsKind = (other) => other.name === element.name && other.className === element.className;
    const labelOf = (other) => other.querySelector("summary")?.textContent ?? (other.matches(TICK) && other.value);
    const hasItsLabel = (other) => labelOf(other) === labelOf(element);
    const peersIn = (parent) =>
      [...parent.querySelectorAll(`${element.localName}:not([id])`)].filter(
        (other) => isOfItsKind(other) && other.parentElement.closest("[id]") === parent,
      );
    const peers = peersIn(holder);
    const freshPeers = peersIn(freshHolder);
    const byLabel = freshPeers.filter(hasItsLabel)[peers.filter(hasItsLabel).indexOf(element)];
    if (byLabel || element.matches(TICK) || peers.length !== freshPeers.length) return byLabel;
    return freshPeers[peers.indexOf(element)];
  }

  // Idiomorph follows only elements that have ids, so lend one to each that may hold something of the user's.
  // Returns a function that takes them back.
  function lendIds(old, fresh, scrolled) {
    const fields = old.querySelectorAll("details, textarea, select, input:not([type=hidden], [data-tick])");
    const borrowers = [...new Set([...fields, ...scrolled])].filter((one) => !one.id && !one.closest("[data-keep]"));
    const pairs = borrowers.map((one) => [one, findCounterpart(fresh, one)]).filter(([, other]) => other);
    for (const [index, [one, other]] of pairs.entries()) one.id = other.id = `lent-${index}`;
    return () => {
      for (const element of old.querySelectorAll("[id^=lent-]")) element.removeAttribute("id");
    };
  }

  // Returns a function that scrolls each box back to where it is now.
  function saveScrollPositions(scrolled) {
    const positions = scrolled.map((element) => [element, element.scrollLeft, element.scrollTop]);
    return () => {
      for (const [element, left, top] of positions) {
        if (element.scrollLeft !== left || element.scrollTop !== top) element.scrollTo(left, top);
      }
    };
  }

  // Returns a function that selects the same text again, if both of its ends are still on the page.
  function saveSelection() {
    const selection = getSelection();
    const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = selection;
    const exists = (node, offset) => node.isConnected && offset <= (node.nodeValue ?? node.childNodes).length;
    return () => {
      if (isCollapsed || (selection.anchorNode === anchorNode && selection.focusNode === focusNode)) return;
      if (exists(anchorNode, anchorOffset) && exists(focusNode, focusOffset)) {
        selection.setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
      }
    };
  }

  // Idiomorph moves elements to make room for new ones, and a move loses their scroll positions and selected text.
  function morph(old, fresh) {
    const scrolled = [...old.querySelectorAll("*")].filter((element) => element.scrollLeft || element.scrollTop);
    const restoreScrollPositions = saveScrollPositions(scrolled);
    const restoreSelection = saveSelection();
    keepTickedRows(old, fresh);
    removeOutdatedKept(old, fresh);
    const takeIdsBack = lendIds(old, fresh, scrolled);
    Idiomorph.morph(old, fresh, { callbacks });
    takeIdsBack();
    restoreScrollPositions();
    restoreSelection();
  }

  function apply(html) {
    const holder = document.createElement("template");
    holder.innerHTML = html;
    for (const fresh of [...holder.content.children]) {
      const old = document.getElementById(fresh.id);
      if (!old) continue;
      morph(old, fresh);
      htmx.process(old);
      htmx.trigger(old, "pushed");
    }
  }

  // hx-swap="morph" does the same with the answer to a request. Idiomorph's own extension is not used: it claims
  // every style of swap as inline, which breaks an out-of-band innerHTML swap.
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

  function reconnectAfter(milliseconds) {
    clearTimeout(watchdog);
    watchdog = setTimeout(reconnect, milliseconds);
  }

  htmx.config.wsReconnectDelay = (tries) => Math.min(500 * 2 ** tries, 4000) * (1 + Math.random() / 2);

  document.addEventListener("htmx:wsConnecting", () => reconnectAfter(SILENCE_MS));

  document.addEventListener("htmx:wsBeforeMessage", (event) => {
    event.preventDefault();
    apply(event.detail.message);
    showConnected(true);
    reconnectAfter(SILENCE_MS);
  });

  // htmx connects again only after some close codes, and a proxy that restarts may give any.
  document.addEventListener("htmx:wsClose", (event) => {
    const { code } = event.detail.event;
    showConnected(false);
    if (code === GONE) clearTimeout(watchdog);
    else reconnectAfter(CLOSED_MS);
    if (code === SIGNED_OUT) document.dispatchEvent(new Event("signed-out"));
  });

  window.addEventListener("pageshow", (event) => {
    if (event.persisted) reconnect();
  });
})();
