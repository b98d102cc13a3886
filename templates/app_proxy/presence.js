// Added by Caraway to an app's pages: it tells the pool that somebody is there, and shows the job's warnings
(() => {
  const address = document.currentScript.src;
  const banner = document.createElement("button");
  let wasUsed = true;
  let timer;
  let mayHurry = false;

  // The app's content policy may forbid a style sheet, but not this
  banner.style.cssText = `position: fixed; inset: 3rem 0 auto; z-index: 2147483647; width: fit-content;
    max-width: 90vw; margin: auto; padding: 0.6rem 1rem; border: 1px solid #b7791f; border-radius: 0.5rem;
    background: #fff4d6; color: #4a3200; font: 14px/1.4 system-ui, sans-serif; cursor: pointer;`;
  banner.title = "Hide this. Extend is on the console's Interactive page.";
  banner.setAttribute("aria-live", "assertive");
  banner.addEventListener("click", () => (banner.style.display = "none"));

  function noteUse(event) {
    if (!event.isTrusted) return;
    wasUsed = true;
    if (mayHurry) report();
  }

  // Events do not leave a frame. A frame of another origin cannot be heard
  function listen(view) {
    try {
      for (const name of ["keydown", "pointerdown", "wheel"]) {
        view.addEventListener(name, noteUse, { capture: true, passive: true });
      }
    } catch {}
    for (let index = 0; index < view.length; index++) listen(view[index]);
  }

  function show(warning) {
    banner.textContent = warning;
    if (!warning) {
      banner.remove();
      banner.style.display = "";
    } else if (!banner.isConnected) {
      document.documentElement.append(banner);
    }
  }

  async function report() {
    clearTimeout(timer);
    listen(window);
    const isNews = wasUsed;
    wasUsed = mayHurry = false;
    let seconds = 10;
    try {
      const answer = await fetch(isNews ? `${address}?used=1` : address, { method: "POST" });
      if (answer.status === 409) {
        show("This app's job is not running. The console's Interactive page says why.");
      } else {
        const news = await answer.json();
        show(news.warning);
        seconds = news.seconds;
        mayHurry = Boolean(news.warning) && !isNews;
      }
    } catch {
      wasUsed ||= isNews;
    }
    timer = setTimeout(report, seconds * 1000);
  }

  report();
})();
