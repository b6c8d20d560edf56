import { get, post } from "./api.js";
import { button, empty, fill, form, h, heading, problem, tag, time } from "./dom.js";

export async function memory({ thenReload }) {
  const { enabled, evolves, parts, changes } = await get("memory");
  const toggle = button(enabled ? "Turn off" : "Turn on", () => thenReload(post("memory/switch", { enabled: !enabled })),
    { tone: enabled ? "plain" : "primary" });
  const about = enabled
    ? "Each line is an entry. It goes into agents' prompts from their next turn."
    : "While it is off, agents keep nothing, and none of this is sent to a model.";
  return [
    heading(["Memory", enabled ? tag("on", "good") : tag("off")], about, toggle),
    parts.map(editorOf),
    h("h2", "What reflection has changed", evolves ? tag("on", "good") : tag("off")),
    changes.length
      ? changes.map((change) => changeOf(change, thenReload))
      : empty("Nothing yet", "Agents can learn from your corrections, after ", h("code", "orkas reflect enable"), "."),
  ];
}

function editorOf(part) {
  const title = part.agent ? `${part.agent}'s ${part.name}` : `Your ${part.name}`;
  const state = h("div");
  const rows = Math.min(part.text.split("\n").length + 1, 16);
  const placeholder = part.agent ? "- Run the tests with make" : "- Prefers short answers";
  const text = h("textarea", { rows, placeholder, "aria-label": title, value: part.text });
  const describe = () => fill(state, h("div.row.spread", h("h2", title),
    part.cap && h("span.muted", `${part.size.toLocaleString("en")} of ${part.cap.toLocaleString("en")} characters`)),
    part.faults.map((fault) => problem(`Fails the screen, ${fault}.`)));
  const save = async () => {
    part = await post("memory/save", { agent: part.agent, name: part.name, version: part.version, text: text.value });
    describe();
    return part;
  };
  describe();
  return h("article.card", state, form("Save", save, text));
}

function changeOf(change, thenReload) {
  const lines = change.diff.map((line) => h({ "+": "ins", "-": "del" }[line[0]] ?? "span", `${line}\n`));
  return h("article.card",
    h("div.row.spread", h("p", h("span.who", change.agent), ", ", time(change.at), ". ", change.reason),
      change.is_undone ? tag("undone") : button("Undo", () => thenReload(post("memory/undo", { id: change.id })))),
    h("pre", lines));
}
