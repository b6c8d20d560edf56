// The one stream from the host. It brings the requests, the operations, and the view that the page follows.

import { CONSOLE_STOPPED } from "./api.js";
import { fill, h, problem } from "./dom.js";

const HIDDEN_MS = 2000;

const listeners = { requests: [], operations: [], view: [] };
let followed = {};
let source, retryTimer, isOpening;

export const onChange = (part, listener) => listeners[part].push(listener);

/** Follows another view from now on. Without a name, it follows none. */
export function follow(view, query, listener) {
  followed = view ? { ...query, view } : {};
  listeners.view = view ? [listener] : [];
  close();
  if (!isOpening) queueMicrotask(open); // Only the last of several calls in a row counts.
  isOpening = true;
}

/**
 * Returns a place that always shows `render(data, keep)` for a view, and a function that changes the view's query.
 * `keep(key, inputs, build)` returns the same node while its inputs stay equal, with its focus and what was typed in it.
 */
export function liveView(view, query, render) {
  const place = h("div.stack");
  const kept = new Map();
  const keep = (key, inputs, build) => {
    const version = JSON.stringify(inputs);
    if (!kept.has(key) || kept.get(key).version !== version) kept.set(key, { version, node: build() });
    return kept.get(key).node;
  };
  const show = (data) => {
    const focused = document.activeElement;
    fill(place, data.error ? problem(data.error.message) : render(data, keep));
    if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  };
  const ask = (fields) => follow(view, fields, show);
  ask(query);
  return [place, ask];
}

/** A browser has six connections for all its tabs, so a hidden tab keeps none, and only looks at the requests now and then. */
function open() {
  close();
  isOpening = false;
  source = new EventSource(`api/changes?${new URLSearchParams(document.hidden ? {} : followed)}`);
  source.onmessage = (event) => receive(JSON.parse(event.data));
  source.onerror = () => receive({ requests: { error: { message: CONSOLE_STOPPED } } });
}

function close() {
  source?.close();
  clearTimeout(retryTimer);
}

function receive(changes) {
  for (const [part, data] of Object.entries(changes)) listeners[part].forEach((listener) => listener(data));
  if (!document.hidden || !changes.requests) return;
  close();
  retryTimer = setTimeout(open, HIDDEN_MS);
}

document.addEventListener("visibilitychange", open);
