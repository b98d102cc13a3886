// xterm.js in the console's colours, filling its box, with the keys that a browser's terminal needs.

const HUES = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];
const SCROLLBACK_LINES = 20000;

// xterm.js understands no variable and no light-dark(), so an element turns each into a plain colour
function readTheme(box) {
  const probe = box.appendChild(document.createElement("span"));
  const colour = (name) => {
    probe.style.color = `var(--${name})`;
    return getComputedStyle(probe).color;
  };
  const theme = {
    background: colour("surface"),
    foreground: colour("text"),
    cursor: colour("accent"),
    cursorAccent: colour("surface"),
    selectionBackground: colour("selection"),
  };
  for (const hue of HUES) {
    theme[hue] = colour(hue);
    theme[`bright${hue[0].toUpperCase()}${hue.slice(1)}`] = colour(`bright-${hue}`);
  }
  probe.remove();
  return theme;
}

function followTheme(terminal, box) {
  const update = () => (terminal.options.theme = readTheme(box));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", update);
  new MutationObserver(update).observe(document.documentElement, { attributeFilter: ["data-theme"] });
}

// Returns whether the key is the shell's.
function handleKey(terminal, leave, event) {
  if (event.type !== "keydown" || !event.ctrlKey || event.altKey || event.metaKey) return true;
  const key = event.key.toLowerCase();
  if (key === "v" && event.shiftKey) return false; // the browser pastes
  if (key === "c" && (event.shiftKey || terminal.hasSelection())) {
    document.execCommand("copy"); // plain HTTP has no navigator.clipboard
    terminal.clearSelection(); // so that the next Ctrl-C interrupts
  } else if (key === "m" && event.shiftKey) {
    leave();
  } else {
    return true;
  }
  event.preventDefault();
  return false;
}

// `leave` moves the focus elsewhere, since Tab belongs to the shell.
export function openScreen(box, leave) {
  const terminal = new Terminal({
    fontFamily: getComputedStyle(box).getPropertyValue("--mono"),
    fontSize: 14,
    lineHeight: 1.15, // at 1, some fonts' underscores are cut off
    minimumContrastRatio: 4.5, // programs choose their colours for a dark background
    scrollback: SCROLLBACK_LINES,
    theme: readTheme(box),
  });
  const fitter = new FitAddon.FitAddon();
  terminal.loadAddon(fitter);
  terminal.loadAddon(new WebLinksAddon.WebLinksAddon());
  terminal.attachCustomKeyEventHandler((event) => handleKey(terminal, leave, event));
  terminal.open(box);
  fitter.fit();
  new ResizeObserver(() => fitter.fit()).observe(box);
  followTheme(terminal, box);
  return terminal;
}
