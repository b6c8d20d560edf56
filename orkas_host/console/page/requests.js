// The requests that wait, wherever a page shows some of them.

import { post, watch } from "./api.js";
import { button, field, fill, form, h, link, problem, tag, time } from "./dom.js";
import { hasJustMoved } from "./input-guard.js";

const listeners = new Set();
let latest = null;

watch("inbox", {}, (update) => {
  latest = update;
  listeners.forEach((onUpdate) => onUpdate(update));
}, { hiddenMs: 2000 });

export function onRequests(onUpdate, signal) {
  if (signal?.aborted) return;
  listeners.add(onUpdate);
  signal?.addEventListener("abort", () => listeners.delete(onUpdate));
  if (latest) onUpdate(latest);
}

/** Returns a live list of requests. A card is never redrawn, so it keeps its focus and selection, and no other inherits them. */
export function requestList(matches, signal, whenEmpty) {
  const list = h("div.stack");
  const state = h("div");
  const cards = new Map();
  onRequests((update) => {
    const pending = (update.pending ?? []).filter(matches);
    for (const [id, card] of cards) {
      if (!pending.some((request) => request.id === id)) cards.delete(id) && card.remove();
    }
    for (const request of pending) {
      if (!cards.has(request.id)) cards.set(request.id, list.appendChild(cardOf(request)));
    }
    fill(state, update.error ? whenEmpty && problem(update.error.message) : !pending.length && whenEmpty);
  }, signal);
  return h("div", state, list);
}

function cardOf(request) {
  const place = h("div");
  const answers = request.answers.map(({ key, label, answer, widely, form: fields }) => {
    const tone = { o: "primary", y: "primary", d: "danger" }[key];
    const send = (typed) => (card.focus(), post("inbox/answer", { id: request.id, answer, widely, typed }));
    const showForm = () => fill(place, formOf(fields, request.kind === "input" ? "Send" : "Grant", send)).querySelector("input, select").focus();
    return button([label, h("kbd", { "aria-hidden": "true" }, key)], () => (fields.length ? showForm() : send({})), { tone, "aria-keyshortcuts": key });
  });
  const onkeydown = (event) => {
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || place.contains(event.target)) return;
    const answer = answers.find((each) => each.getAttribute("aria-keyshortcuts") === event.key);
    if (answer && !hasJustMoved(answer)) answer.click();
  };
  const who = request.agent === "user" ? "You" : request.agent;
  const card = h("article.card.request", { tabindex: 0, "aria-label": `Request of ${request.agent}`, onkeydown },
    h("div.row.spread",
      h("h2", h("span.who", who), request.agent === "user" ? " run " : " calls ", h("code", request.call)),
      tag(request.kind, "warn")),
    h("p.muted", `In ${request.workspace}`,
      request.conversation && [" · ", link(["conversations", request.conversation], "its conversation")],
      request.expires_at && [" · waits until ", time(request.expires_at)]),
    request.arguments.length > 0 &&
      h("dl", request.arguments.map(([name, value]) => [h("dt", name), h("dd", h("pre", value))])),
    request.details.length > 0 && h("pre.details", request.details.join("\n")),
    request.questions.map((question) => h("p.question", question)),
    h("div.row", answers), place);
  return card;
}

function formOf(fields, label, send) {
  const controls = fields.map(controlOf);
  const typed = () => Object.fromEntries(fields.map(({ name }, at) => [name, controls[at].read()]));
  return form(label, () => send(typed()), controls.map(({ node }) => node));
}

function controlOf({ label, several, options, defaults }) {
  if (several) {
    const boxes = options.map(([value]) => h("input", { type: "checkbox", value, checked: defaults.includes(value) }));
    const node = h("fieldset.choices", h("legend", label), boxes.map((box, at) => h("label", box, options[at][1])));
    return { node, read: () => JSON.stringify(boxes.filter((box) => box.checked).map((box) => box.value)) };
  }
  const offered = defaults.length ? options : [["", ""], ...options];
  const input = options.length
    ? h("select", offered.map(([value, text]) => h("option", { value, selected: defaults.includes(value) }, text)))
    : h("input", { value: defaults[0] ?? "", autocomplete: "off" });
  return { node: field(label, input), read: () => input.value };
}

addEventListener("keydown", (event) => {
  const step = { j: 1, k: -1 }[event.key];
  if (!step || event.ctrlKey || event.metaKey || event.target.closest("input, textarea, select")) return;
  const cards = [...document.querySelectorAll(".request")];
  const at = cards.findIndex((card) => card.contains(document.activeElement));
  cards[at < 0 ? 0 : at + step]?.focus();
});
