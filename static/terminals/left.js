// The shells whose pages were closed or reloaded in this browser, so that the next page for the job goes on with one.

const KEY = "left-terminals";
const MOST = 20;

// A browser may deny storage. A reload then still finds its shell, by the address.
function update(change) {
  try {
    localStorage.setItem(KEY, JSON.stringify(change(JSON.parse(localStorage.getItem(KEY)) ?? []).slice(-MOST)));
  } catch {}
}

export function remember(shell) {
  update((shells) => [...shells.filter(({ id }) => id !== shell.id), shell]);
}

// Returns the latest that passes the test, and forgets it so that no other page takes it too.
export function take(test) {
  let found;
  update((shells) => {
    found = shells.findLast(test);
    return shells.filter((shell) => shell !== found);
  });
  return found;
}
