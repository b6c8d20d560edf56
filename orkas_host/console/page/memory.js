import { post } from "./api.js";
import { liveView } from "./changes.js";
import { button, empty, fill, form, h, heading, problem, tag, time } from "./dom.js";

const STALE = "That has been changed meanwhile, so nothing was saved. Your text now has those changes. Look, and save again.";

/** Unsaved texts are kept here with the part as it was, so that they outlast a visit to another page. */
const drafts = new Map();
addEventListener("beforeunload", (event) => drafts.size > 0 && event.preventDefault());

export const memory = () => liveView("memory", {}, pageOf)[0];

function pageOf({ enabled, evolves, parts, changes }, keep) {
  const toggle = button(enabled ? "Turn off" : "Turn on", () => post("memory/switch", { enabled: !enabled }), { tone: enabled ? "plain" : "primary" });
  const about = enabled
    ? "Each line is an entry. It goes into agents' prompts from their next turn."
    : "While it is off, agents keep no notes, and neither those nor your profile go to a model.";
  const titles = parts.map(titleOf);
  for (const [title, { part }] of drafts) if (!titles.includes(title)) parts.push(part);
  return [
    keep("heading", enabled, () => heading(["Memory", enabled ? tag("on", "good") : tag("off")], about, toggle)),
    parts.map((part) => keep(titleOf(part), null, () => editorOf(part)).showSaved(part)),
    h("h2", "What reflection has changed", evolves ? tag("on", "good") : tag("off")),
    changes.length
      ? changes.map((change) => keep(change.id, change, () => changeOf(change)))
      : empty("Nothing yet", "Agents can learn from your corrections, after ", h("code", "orkas reflect enable"), "."),
  ];
}

const titleOf = (part) => (part.agent ? `${part.agent}'s ${part.name}` : `Your ${part.name}`);

function editorOf(saved) {
  const title = titleOf(saved);
  let part = drafts.get(title)?.part ?? saved;
  const typed = drafts.get(title)?.typed ?? saved.text;
  const state = h("div");
  const rows = Math.min(typed.split("\n").length + 1, 16);
  const placeholder = part.agent ? "- Run the tests with make" : "- Prefers short answers";
  const text = h("textarea", { rows, placeholder, "aria-label": title, value: typed });
  const describe = () => fill(state, h("div.row.spread",
    h("h2", title, !saved.is_on && tag("not in use"), drafts.has(title) && tag("not saved", "warn")),
    part.cap && h("span.muted", `${part.size.toLocaleString("en")} of ${part.cap.toLocaleString("en")} characters`)),
    part.faults.map((fault) => problem(`Fails the screen, ${fault}.`)));
  text.oninput = () => {
    text.value.trim() === part.text.trim() ? drafts.delete(title) : drafts.set(title, { part, typed: text.value });
    describe();
  };
  const save = async () => {
    const sent = text.value;
    part = await post("memory/save", { agent: part.agent, name: part.name, version: part.version, base: part.text, text: sent });
    if (part.is_stale) text.value = part.merged + (text.value.startsWith(sent) ? text.value.slice(sent.length) : "");
    else if (text.value === sent) text.value = part.text;
    text.oninput();
    if (part.is_stale) throw new Error(STALE);
    return part;
  };
  const card = h("article.card", state, form("Save", save, text));
  /** Shows the file as it is now, unless the user has unsaved text, into which Save merges it. */
  const showSaved = (now) => {
    if (!drafts.has(title) && now.version !== saved.version) [part, text.value] = [now, now.text];
    saved = now;
    describe();
    return card;
  };
  return { showSaved };
}

function changeOf(change) {
  const lines = change.diff.map((line) => h({ "+": "ins", "-": "del" }[line[0]] ?? "span", `${line}\n`));
  return h("article.card",
    h("div.row.spread", h("p", h("span.who", change.agent), ", ", time(change.at), ". ", change.reason),
      change.is_undone ? tag("undone") : button("Undo", () => post("memory/undo", { id: change.id }))),
    h("pre", lines));
}
