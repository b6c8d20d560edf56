const GONE = "The console has stopped. Run `orkas console` again, and use its new address.";

async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => null);
  if (!response || response.status === 403) throw new Error(GONE);
  const answer = await response.json();
  if (answer.error) throw new Error(answer.error.message);
  return answer;
}

export const get = (path, query = {}) => request(`${path}?${new URLSearchParams(query)}`);

export const post = (path, fields) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(fields) });

/**
 * Calls `hear` with each change, until `signal` is aborted. A browser has six connections for all its tabs,
 * so a hidden tab keeps none, and looks only every `hiddenMs`, if at all.
 */
export function watch(path, query, hear, { signal, hiddenMs }) {
  let source, resting;
  const close = () => (source?.close(), clearTimeout(resting));
  const heard = (news) => {
    hear(news);
    if (!document.hidden) return;
    close();
    if (hiddenMs) resting = setTimeout(open, hiddenMs);
  };
  const open = () => {
    close();
    source = new EventSource(`api/${path}?${new URLSearchParams(query)}`);
    source.onmessage = (event) => heard(JSON.parse(event.data));
    source.onerror = () => heard({ error: { code: "gone", message: GONE } });
  };
  if (signal?.aborted) return;
  signal?.addEventListener("abort", close);
  document.addEventListener("visibilitychange", open, { signal });
  open();
}
