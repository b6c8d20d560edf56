const CONSOLE_STOPPED = "The console has stopped. Run `orkas console` again, and use its new address.";

async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => null);
  if (!response || response.status === 403) throw new Error(CONSOLE_STOPPED);
  const answer = await response.json();
  if (answer.error) throw new Error(answer.error.message);
  return answer;
}

export const get = (path, query = {}) => request(`${path}?${new URLSearchParams(query)}`);

export const post = (path, fields) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(fields) });

/**
 * Calls `onUpdate` with each change, until `signal` is aborted. A browser has six connections for all its tabs,
 * so a hidden tab keeps none, and looks only every `hiddenMs`, if at all.
 */
export function watch(path, query, onUpdate, { signal, hiddenMs }) {
  let source, retryTimer;
  const close = () => (source?.close(), clearTimeout(retryTimer));
  const receive = (update) => {
    onUpdate(update);
    if (!document.hidden) return;
    close();
    if (hiddenMs) retryTimer = setTimeout(open, hiddenMs);
  };
  const open = () => {
    close();
    source = new EventSource(`api/${path}?${new URLSearchParams(query)}`);
    source.onmessage = (event) => receive(JSON.parse(event.data));
    source.onerror = () => receive({ error: { code: "gone", message: CONSOLE_STOPPED } });
  };
  if (signal?.aborted) return;
  signal?.addEventListener("abort", close);
  document.addEventListener("visibilitychange", open, { signal });
  open();
}
