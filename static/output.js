// Follows a job's output. Each message replaces the element that holds the unfinished line, and brings a new one,
// whose data-follow says where a new socket would go on. See console/jobs/pages/output_socket.py.
(() => {
  const SILENCE_MS = 15000; // three missed heartbeats
  const LONGEST_PAUSE_MS = 5000;
  const followed = new WeakSet();

  const endOf = (pre) => pre.isConnected && pre.querySelector("[data-follow]");

  function apply(pre, html) {
    const holder = document.createElement("template");
    holder.innerHTML = html;
    const added = [...holder.content.children];
    if (holder.content.querySelector("[data-starts-over]")) pre.replaceChildren(holder.content);
    else endOf(pre).replaceWith(holder.content);
    for (const element of added) htmx.process(element);
  }

  function showCause(end, cause) {
    const note = end.querySelector(".aside") ?? end.appendChild(document.createElement("span"));
    note.className = "aside";
    note.textContent = cause;
  }

  function follow(pre, failures = 0) {
    if (!endOf(pre)) return;
    const socket = new WebSocket(location.origin.replace(/^http/, "ws") + endOf(pre).dataset.follow);
    let watchdog = setTimeout(drop, SILENCE_MS);

    function drop({ reason } = {}) {
      clearTimeout(watchdog);
      socket.onmessage = socket.onclose = null;
      socket.close();
      if (!endOf(pre)) return;
      if (reason && failures) showCause(endOf(pre), reason);
      setTimeout(follow, Math.min(250 * 2 ** failures, LONGEST_PAUSE_MS), pre, failures + 1);
    }

    socket.onclose = drop;
    socket.onmessage = ({ data }) => {
      if (!endOf(pre)) return drop();
      clearTimeout(watchdog);
      watchdog = setTimeout(drop, SILENCE_MS);
      if (data === " ") return;
      failures = 0;
      apply(pre, data);
    };
  }

  document.addEventListener("htmx:afterSettle", () => {
    for (const pre of document.querySelectorAll(".output pre:has([data-follow])")) {
      if (!followed.has(pre)) follow(pre);
      followed.add(pre);
    }
  });

  // The lists of processes and files ask a machine, which is not worth doing for a tab that nobody sees.
  document.addEventListener("htmx:confirm", (event) => {
    if (document.hidden && event.detail.elt.matches("[data-while-visible]")) event.preventDefault();
  });
})();
