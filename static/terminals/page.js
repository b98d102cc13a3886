// The terminal page: joins the screen to a shell in the job's present run, and says how the connection stands.

import { remember, take } from "./left.js";
import { openScreen } from "./screen.js";
import { Session } from "./session.js";

const SIGNED_OUT = 401;
const CONFLICT = 409;
const CONFLICT_PAUSE_MS = 3000;

// What xterm.js sends when a program asks it for its kind, its cursor or its colours
const ANSWER = /^\x1b(\[[?>]?[\d;]+(c|n|R|t|\$y)|[\]P].+)$/s;
const HIDE_CURSOR = "\x1b[?25l";
// Leaves a full-screen program's screen, and undoes the modes that it set
const RESET_MODES = "\x1b[?1047l\x1b[?1000l\x1b[?1006l\x1b[!p";

const find = (id) => document.getElementById(id);
const page = find("terminal");
const terminal = openScreen(find("screen"), () => find("keys").querySelector("summary").focus());
const encoder = new TextEncoder();
const pageTitle = document.title;

let session = null; // until the job runs, and after the shell has ended
let sessionRun;
let shellTitle = "";

const presentRun = () => find("terminal-job").dataset.run;

function showState(state, words, cause = "") {
  page.dataset.state = state;
  find("terminal-state").textContent = words;
  find("terminal-cause").textContent = cause;
}

// A warning is in the title too, for a tab in the background
function showTitle(title = shellTitle) {
  shellTitle = title;
  const warning = page.querySelector("#terminal-controls .warning") && "Ending soon";
  document.title = [warning, shellTitle, pageTitle].filter(Boolean).join(" · ");
}

function setAddress(id) {
  history.replaceState(null, "", location.pathname + (id ? `?session=${id}` : ""));
}

function randomId() {
  const bytes = crypto.getRandomValues(new Uint8Array(12)); // plain HTTP has no randomUUID
  return [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

function start(id = randomId(), mustExist = false) {
  const address = new URL(page.dataset.socket, location);
  address.protocol = address.protocol.replace("http", "ws");
  session = new Session(address, id, mustExist, listener);
  sessionRun = presentRun();
  showState("connecting", "Connecting");
  terminal.focus();
  session.connect();
}

// Goes on with the shell that the address names, or else with one whose page was closed, or else starts one.
function startFirst() {
  const query = new URLSearchParams(location.search);
  const named = query.get("session");
  const left = !query.has("new") && take(({ id, run }) => run === presentRun() && (!named || id === named));
  start(named || left?.id, Boolean(named));
}

function end(words, cause) {
  session = null;
  setAddress(null);
  showTitle("");
  terminal.write(HIDE_CURSOR);
  showState("ended", words, cause);
}

const listener = {
  size: () => ({ rows: terminal.rows, columns: terminal.cols }),
  output: (bytes, done) => terminal.write(bytes, done),
  skipped() {
    terminal.write("\r\n\x1b[2m[Earlier output is no longer kept]\x1b[22m\r\n");
    // A full-screen program draws everything again only when the size changes
    session.resize({ rows: terminal.rows + 1, columns: terminal.cols });
    setTimeout(() => session?.resize(listener.size()), 100);
  },
  opened() {
    setAddress(session.id);
    showState("connected", "Connected");
  },
  interrupted(cause) {
    if (session.mustExist) showState("reconnecting", "Reconnecting", `${cause} What you type will be sent.`);
    else showState("connecting", "Connecting", cause);
  },
  exited: (code, reason) => end(code === null ? "Ended" : `Ended with exit code ${code}`, reason),
  refused(status, reason) {
    if (status === SIGNED_OUT) {
      showState("reconnecting", "Signed out", reason);
      document.dispatchEvent(new Event("signed-out"));
    } else if (status === CONFLICT) {
      // The job has ended, or is suspended, or cannot be entered yet. The page's next push says which.
      showState("refused", "Not connected", reason);
      setTimeout(retryIfRefused, CONFLICT_PAUSE_MS);
      followJob();
    } else {
      end("Ended", reason);
    }
  },
};

function retryIfRefused() {
  if (page.dataset.state === "refused") session.connect();
}

function followJob() {
  const { state } = page.dataset;
  if (state === "waiting" && presentRun()) startFirst();
  if (state === "refused" && presentRun() !== sessionRun) end("Ended", find("terminal-cause").textContent);
  showTitle();
}

// Typing

terminal.onData((text) => {
  // A reload draws old output again. Its questions were answered then, and new answers would be typed into the shell.
  if (session && !(session.isReplaying && ANSWER.test(text))) session.type(encoder.encode(text));
});
terminal.onBinary((text) => session?.type(Uint8Array.from(text, (letter) => letter.charCodeAt(0))));
terminal.onResize(() => session?.resize(listener.size()));
terminal.onTitleChange((title) => session && showTitle(title.slice(0, 100)));

// Controls

document.addEventListener("click", ({ target }) => {
  if (!target.closest("#new-shell")) return;
  terminal.write(`${RESET_MODES}\r\n`);
  start();
});

const screenReader = find("screen-reader");
const followScreenReader = () => (terminal.options.screenReaderMode = screenReader.checked);
screenReader.addEventListener("change", () => {
  document.cookie = `screen_reader=${screenReader.checked ? "on" : ""}; path=/; max-age=31536000; samesite=lax`;
  followScreenReader();
});
followScreenReader();

// The connection. A network that drops in silence closes no socket, but the page's own socket has a heartbeat.

let wasLive = false;
new MutationObserver(() => {
  const isLive = document.documentElement.dataset.live === "on";
  const hasChanged = wasLive !== isLive;
  wasLive = isLive;
  if (!session || !hasChanged) return;
  if (isLive && page.dataset.state === "reconnecting") {
    session.connect(); // sooner than its next try
  } else if (!isLive && page.dataset.state === "connected") {
    listener.interrupted("");
    session.connect();
  }
}).observe(document.documentElement, { attributeFilter: ["data-live"] });

addEventListener("pagehide", () => {
  if (!session) return;
  session.disconnect();
  remember({ id: session.id, run: sessionRun });
});
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted || !session) return;
  take(({ id }) => id === session.id);
  session.connect();
});

document.addEventListener("pushed", followJob);
addEventListener("DOMContentLoaded", followJob);
