import { post } from "./api.js";
import { liveView } from "./changes.js";
import { connectorForm } from "./connector-form.js";
import { button, count, empty, h, heading, link, problem, table, tag } from "./dom.js";
import { secretsOf } from "./secrets.js";

const TONES = { failing: "bad", running: "good", "never started": "warn" };

export function connectors({ path: [id, action] }) {
  return !id ? listPage() : id === "+" ? connectorForm() : action === "edit" ? connectorForm(id) : detailPage(id);
}

const health = (each) => tag(each.health, TONES[each.health]);
const goTo = (...path) => void (location.hash = link(path).hash);

function listPage() {
  const [place] = liveView("connectors", {}, ({ connectors }) => {
    const rows = connectors.map((each) =>
      [link(["connectors", each.id], h("strong", each.id)), each.projects.join(", ") || "everywhere", each.transport,
        each.tools !== null && count(each.tools, "tool"), health(each)]);
    return rows.length
      ? table(["Connector", "Scope", "Transport", "Tools", "Health"], rows)
      : empty("No connectors yet", "Add one here, or take over your agents' with ", h("code", "orkas mcp import"), ".");
  });
  const add = button("Add a connector", () => goTo("connectors", "+"), { tone: "primary" });
  return [heading("Connectors", "MCP servers that all your agents can use, once you agree.", add), place];
}

const detailPage = (id) => liveView("connectors/show", { id }, (each, keep) => [
  keep("heading", [each.health, each.enabled], () => headingOf(each, keep)),
  each.failure && problem(each.failure),
  keep("config", each.config, () => h("pre", each.config.join("\n"))),
  each.placeholders.length > 0 &&
    keep("secrets", [each.secrets, each.placeholders], () => h("div.card", secretsOf(each.id, each.secrets, each.placeholders))),
  keep("tools", each.listed, () => toolsOf(each.listed)),
  h("h2", "Log"),
  each.log.length ? logOf(keep("log", null, () => h("div.log", { tabindex: 0 }, h("pre"))), each.log) : h("p.muted", "It has not run yet."),
])[0];

function headingOf({ id, enabled, package: owner, ...each }, keep) {
  const remove = async () => {
    const answer = await post("connectors/remove", { id });
    goTo("connectors");
    return answer;
  };
  const buttons = keep("buttons", enabled, () => [
    enabled && button("Check", () => post("connectors/check", { id }), { tone: "primary" }),
    button("Edit", () => goTo("connectors", id, "edit")),
    button(enabled ? "Disable" : "Enable", () => post("connectors/switch", { id, enabled: !enabled })),
    !owner && button("Remove", remove, { tone: "danger", question: `Remove ${id}, with its secrets, its grants and any entry that was moved out of an agent's config?` }),
  ]);
  return heading([id, health(each)], owner && `It belongs to ${id.startsWith("project-") ? each.projects[0] : owner}.`, buttons);
}

function toolsOf(listed) {
  const rows = listed?.map((tool) => [[h("code", tool.name), tool.is_destructive && tag("destructive", "bad")], tool.description]);
  return h("div.stack", h("h2", rows ? count(rows.length, "tool") : "Tools"),
    rows ? table(["Tool", "In its author's words"], rows) : empty("Not listed yet", "Check starts it, and asks for its tools."));
}

function logOf(box, lines) {
  if (box.textContent !== lines.join("\n")) box.firstChild.textContent = lines.join("\n");
  return box;
}
