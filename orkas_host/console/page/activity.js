// The one place for what waits for the user, and for how their changes have ended. It is below every page.

import { post } from "./api.js";
import { onChange } from "./changes.js";
import { button, count, empty, fill, h, problem, tag } from "./dom.js";
import { requestCard } from "./requests.js";

const TONES = { running: "link", done: "good", failed: "bad", interrupted: "warn" };

const place = document.getElementById("activity");
const [summary, requestList, operationList] = [h("summary"), h("div.stack"), h("div.stack")];
const folder = h("details.waiting", summary, requestList);
const [olderSummary, olderList] = [h("summary"), h("div.stack")];
const dismissAll = button("Dismiss all", () => post("operations/dismiss", { ids: operations.map((each) => each.id) }), { tone: "quiet" });
const older = h("details", olderSummary, h("p", dismissAll), olderList);
const nothing = empty("Nothing is waiting", "When an agent needs your consent, its request appears here, and below every other page.");
/** A card is never redrawn, so it keeps its focus and selection, and no other inherits them. */
const cards = new Map();
let [page, requests, operations] = [{}, {}, []];

export function showActivity(forPage) {
  page = forPage;
  folder.open ||= page.isInbox;
  draw();
}

onChange("requests", (update) => {
  requests = update;
  folder.open ||= (update.pending ?? []).some((request) => !cards.has(request.id));
  draw();
});

onChange("operations", (update) => {
  operations = update.operations ?? [];
  draw();
});

function draw() {
  const pending = requests.pending ?? [];
  const ordered = [...pending.filter(isExpected), ...pending.filter((request) => !isExpected(request))];
  const used = new Set();
  const cardFor = (key, build) => (used.add(key), cards.get(key) ?? cards.set(key, build()).get(key));
  const first = requestList.firstChild;
  fill(requestList, ordered.map((request) => cardFor(request.id, () => requestCard(request))));
  const cardsOf = (list) => list.map((each) => cardFor(`${each.id} ${each.status}`, () => operationCard(each)));
  const earlier = operations.filter((each, at) => at > 0 && each.status !== "running");
  fill(olderSummary, count(earlier.length, "earlier outcome"));
  fill(olderList, cardsOf(earlier));
  fill(operationList, cardsOf(operations.filter((each) => !earlier.includes(each))), earlier.length > 0 && older);
  for (const key of cards.keys()) if (!used.has(key)) cards.delete(key);
  fill(summary, `${count(pending.length, "request")} ${pending.length === 1 ? "waits" : "wait"} for you`);
  fill(place, requests.error && problem(requests.error.message), pending.length > 0 && folder,
    operations.length > 0 && operationList, page.isInbox && requests.pending?.length === 0 && nothing);
  if (ordered.length > 0 && isExpected(ordered[0]) && requestList.firstChild !== first) place.scrollTo(0, 0);
}

/** What the user has just started, and what the open conversation asks, come first. */
const isExpected = (request) =>
  request.agent === "user" || Boolean(page.conversation && request.conversation?.startsWith(page.conversation));

function operationCard({ id, title, agent, status, lines }) {
  const [headline, ...rest] = lines;
  const more = h("pre", { tabindex: 0 }, rest.join("\n"));
  return h("div.operation", { role: status === "failed" ? "alert" : "status" },
    h("div.row.spread",
      h("p", { class: status === "running" && "working" }, agent !== "user" && [h("span.who", agent), " ran "], h("code", title), tag(status, TONES[status])),
      status !== "running" && button("Dismiss", () => post("operations/dismiss", { ids: [id] }), { tone: "quiet" })),
    headline && h("p", headline),
    rest.length > 0 && h("details", { open: status === "failed" }, h("summary", "Details"), more));
}
