const INTERVAL = 2000;
// A part that holds the reader's selection waits this long, so that the text can be copied.
const SELECTION_GRACE = 15000;
const heldSince = new WeakMap();

function isHeld(part) {
  const selection = getSelection();
  if (selection.isCollapsed || !selection.containsNode(part, true)) {
    heldSince.delete(part);
    return false;
  }
  if (!heldSince.has(part)) heldSince.set(part, Date.now());
  return Date.now() - heldSince.get(part) < SELECTION_GRACE;
}

// Only the parts that changed are replaced, so that the others keep their focus and selection.
function show(page) {
  const main = document.querySelector("main");
  const next = [...page.querySelector("main").children];
  for (const part of [...main.children]) if (!next.some((one) => one.id === part.id)) part.remove();
  next.forEach((one, place) => {
    const part = main.children[place];
    if (part?.id !== one.id) main.insertBefore(one, part ?? null);
    else if (!part.isEqualNode(one) && !isHeld(part)) part.replaceWith(one);
  });
  for (const selector of ["#stale", "nav"]) {
    const [part, one] = [document, page].map((owner) => owner.querySelector(selector));
    if (!part.isEqualNode(one)) part.replaceWith(one);
  }
  document.title = page.title;
}

// Returns what went wrong, or "".
async function update() {
  try {
    // Without the credentials that the address may hold, which fetch refuses.
    const response = await fetch(location.origin + location.pathname + location.search, {
      // With this header the service refuses a stale key without opening the browser's password box.
      headers: { "X-Requested-With": "fetch" },
      signal: AbortSignal.timeout(10000),
    });
    if (response.status === 401) return "The service no longer accepts this page's key. Reload the page, and give the new one.";
    if (response.status === 503) return "The service is up, but its store is not answering.";
    if (!response.ok) return `The service answered with error ${response.status}.`;
    show(new DOMParser().parseFromString(await response.text(), "text/html"));
    return "";
  } catch {
    return "The service is not answering.";
  }
}

async function refresh() {
  if (!document.hidden) {
    const [fault, notice] = [await update(), document.getElementById("offline")];
    notice.textContent = fault && `${fault} These are the last figures that it gave.`;
    notice.hidden = !fault;
  }
  setTimeout(refresh, INTERVAL);
}
setTimeout(refresh, INTERVAL);
