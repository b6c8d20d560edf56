// One request, with who asks above its arguments, and the question and the answers below them.

import { post } from "./api.js";
import { button, field, fill, form, h, link, tag, time } from "./dom.js";
import { hasJustMoved } from "./input-guard.js";

export function requestCard(request) {
  const place = h("div");
  const answers = request.answers.map(({ key, label, answer, widely, form: fields }) => {
    const tone = { o: request.is_destructive ? "plain" : "primary", y: "primary", d: "danger" }[key];
    const send = (typed) => (card.focus(), post("requests/answer", { id: request.id, answer, widely, typed }));
    const showForm = () => fill(place, formOf(fields, request.kind === "input" ? "Send" : "Grant", send)).querySelector("input, select").focus();
    return button([label, h("kbd", { "aria-hidden": "true" }, key)], () => (fields.length ? showForm() : send({})), { tone, "aria-keyshortcuts": key });
  });
  const onkeydown = (event) => {
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || place.contains(event.target)) return;
    const answer = answers.find((each) => each.getAttribute("aria-keyshortcuts") === event.key);
    if (answer && !hasJustMoved(answer)) answer.click();
  };
  const [verb, ...rest] = request.action.split(" ");
  const action = verb !== "calls" ? ` ${request.action}` : [request.agent === "user" ? " run " : " calls ", h("code", rest.join(" "))];
  const given = request.arguments.map(({ name, size, value }) => [h("dt", name, size && h("small", size)), h("dd", h("pre", value))]);
  const card = h(`article.card.request${request.is_destructive ? ".destructive" : ""}`,
    { tabindex: 0, "aria-label": `Request of ${request.agent}`, onkeydown },
    h("div.row.spread",
      h("h2", h("span.who", request.agent === "user" ? "You" : request.agent), action),
      request.is_destructive && tag("destructive", "bad"), tag(request.kind, "warn")),
    h("div.about.stack", { tabindex: 0 },
      given.length > 0 && h("dl", given),
      request.details.length > 0 && h("pre.details", request.details.join("\n")),
      h("p.muted", `In ${request.workspace}`,
        request.conversation && [" · ", link(["conversations", request.conversation], "its conversation")],
        request.expires_at && [" · waits until ", time(request.expires_at)])),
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
  const next = cards[at < 0 ? 0 : at + step];
  if (next && !next.closest("details").open) next.closest("details").open = true;
  next?.focus();
});
