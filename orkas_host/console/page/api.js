export const CONSOLE_STOPPED = "The console has stopped. Run `orkas console` again, and use its new address.";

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
