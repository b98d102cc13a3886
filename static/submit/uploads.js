// Sends the Submit page's files to the spool, one at a time, each with its progress.
(() => {
  const zone = document.getElementById("uploads");
  const form = zone.closest("form");
  const { upload } = form.elements;
  const headers = JSON.parse(document.body.getAttribute("hx-headers"));
  const filesChanged = () => form.dispatchEvent(new Event("files-changed"));
  const addressOf = (name) => `${zone.dataset.api}/${upload.value}/files/${encodeURIComponent(name)}`;
  let queueEnd = Promise.resolve();
  let unfinished = 0;

  function request(method, address, body, row) {
    return new Promise((resolve, reject) => {
      const xhr = new XMLHttpRequest();
      xhr.open(method, address);
      xhr.responseType = "json";
      for (const header of Object.entries(headers)) xhr.setRequestHeader(...header);
      if (row) {
        row.addEventListener("cancel", () => xhr.abort());
        xhr.upload.onprogress = ({ loaded, total }) => (row.querySelector("progress").value = loaded / total);
      }
      xhr.onloadend = () => {
        if (xhr.status >= 200 && xhr.status < 300) resolve(xhr.response);
        else reject(new Error(xhr.response?.error ?? "It could not be read, or the server did not answer."));
      };
      xhr.send(body);
    });
  }

  function countUnfinished(change) {
    unfinished += change;
    document.getElementById("queue").disabled = unfinished > 0;
    const left = document.getElementById("files-left");
    Object.assign(left, { hidden: unfinished < 2, textContent: `${unfinished} files to go` });
  }

  // Steps run one at a time.
  // Nothing can be submitted until all have ended, or a job might start without one of its files.
  function enqueue(label, step) {
    const row = document.getElementById("sending-file").content.firstElementChild.cloneNode(true);
    const name = row.querySelector("span");
    name.textContent = label;
    row.querySelector("button").addEventListener("click", () => {
      row.remove();
      row.dispatchEvent(new Event("cancel"));
    });
    document.getElementById("sending").append(row);
    countUnfinished(+1);
    queueEnd = queueEnd.then(async () => {
      try {
        if (row.isConnected) await step(row);
        row.remove();
      } catch (error) {
        Object.assign(name, { className: "error-text", textContent: `${label}: ${error.message}` });
        row.querySelector("progress").remove();
      }
      countUnfinished(-1);
      if (!unfinished) filesChanged(); // only at the end, since it reloads the list and the preview
    });
  }

  function add(files) {
    for (const file of files) {
      const name = file.webkitRelativePath || file.name;
      enqueue(name, async (row) => {
        if (file.size > zone.dataset.mostBytes) throw new Error("It is larger than the limit for an upload.");
        if (!upload.value) {
          upload.value = (await request("POST", zone.dataset.api)).id;
          form.dispatchEvent(new Event("input")); // so that the draft keeps it
        }
        await request("PUT", `${addressOf(name)}?executable=true`, file, row); // a browser cannot see the mode
      });
    }
  }

  function takeChosenFiles(input) {
    add([...input.files]);
    input.value = "";
  }

  zone.addEventListener("change", ({ target }) => takeChosenFiles(target));

  for (const type of ["dragover", "dragleave", "drop"]) {
    form.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      zone.classList.toggle("over", type === "dragover");
      if (type === "drop") add([...event.dataTransfer.files]);
    });
  }

  zone.addEventListener("click", ({ target }) => {
    const name = target.closest("[data-remove]")?.dataset.remove;
    if (name) enqueue(name, () => request("DELETE", addressOf(name)));
  });

  zone.addEventListener("htmx:afterSwap", () => {
    if (!zone.querySelector("[data-gone]")) return;
    upload.value = "";
    form.dispatchEvent(new Event("input"));
  });

  form.addEventListener("reset", () => {
    upload.value = "";
    setTimeout(filesChanged);
  });

  document.getElementById("files").addEventListener("htmx:afterProcessNode", () => {
    if (upload.value) filesChanged();
    else if (zone.dataset.copyFrom) {
      enqueue("The job's files", async () => (upload.value = (await request("POST", zone.dataset.copyFrom)).id));
    }
    // Files may have been chosen before this script arrived
    zone.querySelectorAll("[type=file]").forEach(takeChosenFiles);
  }, { once: true });
})();
