// A state's tab appears once a job has that state. It joins the end and then stays, so none moves under the pointer.
(() => {
  function revealTabs() {
    const present = document.getElementById("jobs").dataset.states.split(" ");
    for (const tab of document.querySelectorAll("#states > [hidden]")) {
      if (!present.includes(tab.control.value)) continue;
      tab.parentElement.append(tab);
      tab.hidden = false;
    }
  }

  document.addEventListener("pushed", revealTabs);
  document.addEventListener("htmx:afterSettle", revealTabs);
})();
