// A state's tab appears once a job has that state. It joins the end and then stays, so none moves under the pointer.
(() => {
  function revealTabs() {
    for (const tab of document.querySelectorAll("#states > [hidden]")) {
      if (!document.querySelector(`#jobs[data-states~="${tab.control.value}"]`)) continue;
      tab.parentElement.append(tab);
      tab.hidden = false;
    }
  }

  document.addEventListener("pushed", revealTabs);
  document.addEventListener("htmx:afterSettle", revealTabs);
})();
