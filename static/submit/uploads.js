// Sends a form's files to the spool. The form cannot be sent until each file has arrived or been dropped.
(() => {
  // Many small files go as bundles, since a request and its commit cost far more than a small file does
  const BUNDLE = { fewestFiles: 10, mostFiles: 200, largestFileBytes: 100_000 };
  const RETRY_PAUSES_MS = [500, 1500, 3000];
  const SILENCE_MS = 60_000;
  const SLOWEST_DISK_BYTES_PER_MS = 10_000;
  const FAILURES_LISTED = 20;
  const CLOSED = "The page was closed while it was being sent. Add it again.";
  const GONE = ["Earlier files", "They are no longer kept. Add them again."];

  // Requests

  const isTransient = ({ status }) => [0, 408, 429, 502, 503, 504].includes(status);

  function requestOnce(method, address, { body, signal, onProgress }) {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const xhr = new XMLHttpRequest();
      const abort = () => xhr.abort();
      // A connection that goes dead without closing fires no event
      let watchdog = setTimeout(abort, SILENCE_MS);
      xhr.upload.onprogress = ({ loaded, total }) => {
        clearTimeout(watchdog);
        watchdog = setTimeout(abort, SILENCE_MS + (loaded === total ? total / SLOWEST_DISK_BYTES_PER_MS : 0));
        onProgress?.(loaded / total);
      };
      xhr.onloadend = () => {
        clearTimeout(watchdog);
        signal.removeEventListener("abort", abort);
        const { status, response } = xhr;
        if (status >= 200 && status < 300) return resolve(response);
        const cause = status ? `The server answered with status ${status}.` : "The connection was cut.";
        reject(Object.assign(new Error(response?.error ?? cause), { status }));
      };
      signal.addEventListener("abort", abort);
      xhr.open(method, address);
      xhr.responseType = "json";
      const headers = JSON.parse(document.body.getAttribute("hx-headers"));
      for (const header of Object.entries(headers)) xhr.setRequestHeader(...header);
      xhr.send(body);
    });
  }

  async function request(method, address, options) {
    for (const pause of RETRY_PAUSES_MS) {
      try {
        return await requestOnce(method, address, options);
      } catch (error) {
        if (options.signal.aborted || !isTransient(error)) throw error;
      }
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
    return requestOnce(method, address, options);
  }

  // The format is that of caraway/transfer/bundles.py. A browser cannot see a file's mode, so any may be run.
  function bundleOf(tasks) {
    const line = (entry) => `${JSON.stringify(entry)}\n`;
    const base64 = (name) => btoa(String.fromCharCode(...new TextEncoder().encode(name)));
    const head = ({ name, file }) => line({ kind: "file", raw_name: base64(name), size: file.size, mode: 0o755 });
    return new Blob([...tasks.flatMap((task) => [head(task), task.file]), line({ kind: "end" })]);
  }

  // A file that cannot be read fails its request just as a cut connection does
  const isReadable = (file) => file.slice(0, 1).arrayBuffer().then(() => true, () => false);

  // One form's files. A task has a `name`, and a `file` to send or else something to `run`.

  function setUp(zone) {
    const form = zone.closest("form");
    const { upload, copy_from: copyFrom, unsent } = form.elements;
    const find = (selector) => zone.querySelector(selector);
    const notify = (type) => form.dispatchEvent(new Event(type));
    const isInUse = () => getComputedStyle(zone).display !== "none";
    const filesAddress = () => `${zone.dataset.api}/${upload.value}/files`;
    const addressOf = (name) => `${filesAddress()}/${encodeURIComponent(name)}`;
    const copy = { name: "Copying the files", run: beginUpload };
    const failed = new Map(); // by name: the cause, and the task if it can be retried
    let waiting = []; // those at the front are being sent
    let sending = null; // the AbortController of the loop that sends them
    let sentBytes = 0;

    async function beginUpload(signal) {
      if (copyFrom.value) {
        upload.value = (await request("POST", copyFrom.value, { signal })).id;
        copyFrom.value = "";
        failed.delete(copy.name);
      }
      if (upload.value) return;
      upload.value = (await request("POST", zone.dataset.api, { signal })).id;
      notify("input");
    }

    // A task with no bytes counts as one, so that it too moves the bar
    const bytesOf = (tasks) => tasks.reduce((sum, { file }) => sum + (file?.size ?? 0) + 1, 0);

    function nextBatch() {
      const first = waiting.slice(0, BUNDLE.mostFiles);
      const misfit = first.findIndex(({ file, alone }) => !file || alone || file.size > BUNDLE.largestFileBytes);
      const small = misfit < 0 ? first : first.slice(0, misfit);
      return small.length < BUNDLE.fewestFiles ? first.slice(0, 1) : small;
    }

    async function send(batch, signal) {
      const [{ name, file, run }] = batch;
      if (run) return run(signal);
      if (file.size > zone.dataset.mostBytes) throw new Error("It is larger than the limit for an upload.");
      await beginUpload(signal);
      const totalBytes = sentBytes + bytesOf(waiting);
      const onProgress = (share) => (find("progress").value = (sentBytes + share * bytesOf(batch)) / totalBytes);
      if (batch.length > 1) return request("POST", filesAddress(), { body: bundleOf(batch), signal, onProgress });
      return request("PUT", `${addressOf(name)}?executable=true`, { body: file, signal, onProgress });
    }

    // Records the failures, and returns the tasks to try again: those that another file may have made fail
    async function sortOut(batch, error) {
      if (batch.length > 1 && [400, 413].includes(error.status)) return batch.map((task) => ({ ...task, alone: true }));
      const readable = await Promise.all(batch.map(({ file }) => !file || error.status !== 0 || isReadable(file)));
      const allReadable = readable.every(Boolean);
      const cause = allReadable ? error.message : "It cannot be read. It is a folder, or has changed.";
      const again = allReadable ? [] : batch.filter((_, at) => readable[at]);
      for (const task of batch) if (!again.includes(task)) failed.set(task.name, { task, cause });
      return again;
    }

    async function sendAll() {
      const { signal } = (sending = new AbortController());
      sentBytes = 0;
      find("progress").value = 0;
      while (waiting.length && zone.isConnected) {
        const batch = nextBatch();
        let again = [];
        try {
          await send(batch, signal);
          for (const { name } of batch) failed.delete(name);
        } catch (error) {
          if (!signal.aborted) again = await sortOut(batch, error);
        }
        if (signal.aborted) return;
        waiting.splice(0, batch.length, ...again);
        sentBytes += bytesOf(batch) - bytesOf(again);
        show();
      }
      finish();
    }

    function finish() {
      sending?.abort();
      sending = null;
      waiting = [];
      show();
      notify("files-changed"); // only at the end, since it reloads the list and the preview
    }

    function enqueue(tasks) {
      for (const { name } of tasks) failed.delete(name);
      waiting = waiting.concat(tasks);
      show();
      if (!sending) sendAll();
    }

    function add(files) {
      if (!files.length) return;
      failed.delete(GONE[0]);
      enqueue([...files].map((file) => ({ name: file.webkitRelativePath || file.name, file })));
      notify("input");
    }

    function remove(name) {
      const unlessGone = (error) => error.status === 404 || Promise.reject(error);
      const run = (signal) => request("DELETE", addressOf(name), { signal }).catch(unlessGone);
      enqueue([{ name: `Removing ${name}`, run }]);
      notify("input");
    }

    function retry() {
      enqueue([...failed.values()].map(({ task }) => task).filter(Boolean));
    }

    function drop(names) {
      if (names.includes(copy.name)) copyFrom.value = "";
      for (const name of names) failed.delete(name);
      show();
      notify("input");
    }

    // What is shown

    function failureRow([name, { cause }]) {
      const row = find("template").content.firstElementChild.cloneNode(true);
      row.querySelector("strong").textContent = name;
      row.querySelector("span").append(`: ${cause}`);
      row.querySelector("button").ariaLabel = `Drop ${name}`;
      row.querySelector("button").dataset.drop = name;
      return row;
    }

    function show() {
      find("#sending").hidden = !waiting.length;
      find("#sending span").textContent = waiting.length > 1 ? `${waiting.length} files to go` : waiting[0]?.name;
      find("#failed").hidden = !failed.size;
      find("#failed-count").textContent = failed.size > 1 ? `${failed.size} uploads failed` : "An upload failed";
      find("#failed ul").replaceChildren(...[...failed].slice(0, FAILURES_LISTED).map(failureRow));
      find("#retry-failed").hidden = ![...failed.values()].some(({ task }) => task);
      // The draft keeps this field, so that a reload does not forget that files are missing
      const lost = [...failed].filter(([, { task }]) => !task || task.file);
      unsent.value = JSON.stringify([
        ...lost.map(([name, { task, cause }]) => [name, task ? "It was not sent. Add it again." : cause]),
        ...waiting.filter(({ file }) => file).map(({ name }) => [name]),
      ]);
      showBlock();
    }

    const isBlocked = () => Boolean(waiting.length || failed.size) && isInUse();

    function showBlock() {
      const blocked = isBlocked();
      const own = [...form.elements].filter(({ type }) => type === "submit");
      for (const button of [...own, ...document.querySelectorAll("[data-needs-files]")]) button.disabled = blocked;
      const note = document.getElementById("blocked");
      if (!note) return;
      note.hidden = !blocked;
      note.className = failed.size ? "error-text" : "muted";
      note.textContent = failed.size ? "An upload failed. Retry it or drop it first." : "Waiting for the files…";
    }

    // Events

    function takeChosenFiles(input) {
      add(input.files);
      input.value = "";
    }

    zone.addEventListener("change", ({ target }) => takeChosenFiles(target));

    for (const type of ["dragover", "dragleave", "drop"]) {
      form.addEventListener(type, (event) => {
        if (!event.dataTransfer.types.includes("Files")) return;
        event.preventDefault();
        if (!isInUse()) {
          event.dataTransfer.dropEffect = "none";
          return;
        }
        zone.classList.toggle("over", type === "dragover");
        if (type === "drop") add(event.dataTransfer.files);
      });
    }

    zone.addEventListener("click", ({ target }) => {
      const { remove: toRemove, drop: toDrop } = target.closest("button")?.dataset ?? {};
      if (toRemove) remove(toRemove);
      if (toDrop) drop([toDrop]);
    });
    find("#retry-failed").addEventListener("click", retry);
    find("#drop-failed").addEventListener("click", () => drop([...failed.keys()]));
    find("#cancel-sending").addEventListener("click", () => {
      if (waiting.includes(copy)) copyFrom.value = "";
      finish();
    });

    let wasUnfolded = false;
    find("#files").addEventListener("htmx:beforeSwap", () => (wasUnfolded = find("#files details")?.open));
    find("#files").addEventListener("htmx:afterSwap", () => {
      if (wasUnfolded) find("#files details")?.setAttribute("open", "");
      if (!find("[data-gone]")) return;
      upload.value = "";
      failed.set(GONE[0], { cause: GONE[1] });
      show();
      notify("input");
    });

    form.addEventListener("input", showBlock);
    form.addEventListener("htmx:confirm", (event) => {
      if (event.detail.elt === form && isBlocked()) event.preventDefault();
    });
    form.addEventListener("reset", () => {
      upload.value = copyFrom.value = "";
      failed.clear();
      finish();
    });
    addEventListener("online", () => zone.isConnected && failed.size && retry());
    addEventListener("beforeunload", (event) => waiting.some(({ file }) => file) && event.preventDefault());

    for (const [name, cause = CLOSED] of JSON.parse(unsent.value || "[]")) failed.set(name, { cause });
    if (copyFrom.value) enqueue([copy]);
    else if (upload.value) finish();
    else show();
    zone.querySelectorAll("[type=file]").forEach(takeChosenFiles); // they may be chosen before this script arrives
  }

  const ready = new WeakSet();
  htmx.onLoad(() => {
    const zone = document.getElementById("uploads");
    if (!zone || ready.has(zone)) return;
    ready.add(zone);
    setUp(zone);
  });
})();
