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

/** Calls `hear` with each change, until `signal` is aborted. */
export function watch(path, query, hear, signal) {
  const source = new EventSource(`api/${path}?${new URLSearchParams(query)}`);
  source.onmessage = (event) => hear(JSON.parse(event.data));
  source.onerror = () => hear({ error: { code: "gone", message: GONE } });
  signal?.addEventListener("abort", () => source.close());
  if (signal?.aborted) source.close();
}
