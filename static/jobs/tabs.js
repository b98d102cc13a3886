// A state is offered once a job has it. A new tab joins the end and then stays, so none moves under the pointer.
(() => {
  const menu = () => document.getElementById("other-states");
  const radioOf = (word) => document.querySelector(`#states input[value="${word}"]`);

  function reveal({ parentElement: tab }) {
    if (!tab.hidden) return;
    menu().before(tab);
    tab.hidden = false;
  }

  function offerStates() {
    const table = document.querySelector("#jobs[data-states]");
    for (const word of table?.dataset.states.match(/\w+/g) ?? []) {
      const menuItem = menu().querySelector(`[value="${word}"]`);
      if (menuItem) menuItem.hidden = false;
      else reveal(radioOf(word));
    }
  }

  document.addEventListener("click", ({ target }) => {
    if (!target.matches("#other-states button")) return;
    const radio = radioOf(target.value);
    reveal(radio);
    radio.focus();
    radio.click();
  });

  document.addEventListener("pushed", offerStates);
  document.addEventListener("htmx:afterSettle", offerStates);
})();
