import { get, post } from "./api.js";
import { button, count, empty, field, fill, form, h, heading, link, problem, table, tag } from "./dom.js";
import { secretInput, secretsOf } from "./secrets.js";

/** This keeps the result of each connector's last check, while the page is open. */
const checks = new Map();

export function connectors(page) {
  const [id] = page.path;
  return !id ? listPage() : id === "+" ? addPage() : detailPage(page);
}

function health(each) {
  if (!each.enabled) return tag("disabled");
  if (checks.get(each.id)?.failure) return tag("failing", "bad");
  if (each.is_running) return tag("running", "good");
  return each.tools === null ? tag("never started", "warn") : tag("starts on demand");
}

async function listPage() {
  const { connectors } = await get("connectors");
  const rows = connectors.map((each) =>
    [link(["connectors", each.id], h("strong", each.id)), each.projects.join(", ") || "everywhere", each.transport,
      each.tools !== null && count(each.tools, "tool"), health(each)]);
  return [
    heading("Connectors", "MCP servers that all your agents can use, once you agree.",
      button("Add a connector", () => void (location.hash = "connectors/+"), { tone: "primary" })),
    rows.length
      ? table(["Connector", "Scope", "Transport", "Tools", "Health"], rows)
      : empty("No connectors yet", "Add one here, or take over your agents' with ", h("code", "orkas mcp import"), "."),
  ];
}

async function detailPage({ path: [id], thenReload }) {
  const each = await get("connectors/show", { id });
  const check = async () => {
    const outcome = await post("connectors/check", { id }).catch((error) => ({ failure: error.message }));
    checks.set(each.id, outcome);
    return outcome;
  };
  const remove = async () => {
    const answer = await post("connectors/remove", { id });
    location.hash = "connectors";
    return answer;
  };
  const failure = checks.get(each.id)?.failure;
  const tools = each.listed?.map((tool) =>
    [[h("code", tool.name), tool.is_destructive && tag("destructive", "bad")], tool.description]);
  return [
    heading([each.id, health(each)], null,
      each.enabled && button("Check", () => thenReload(check()), { tone: "primary" }),
      button(each.enabled ? "Disable" : "Enable", () => thenReload(post("connectors/switch", { id, enabled: !each.enabled }))),
      button("Remove", remove, { tone: "danger", question: `Remove ${each.id}, with its secrets, its grants and any entry that was moved out of an agent's config?` })),
    failure && problem(failure),
    h("pre", each.config.join("\n")),
    each.placeholders.length > 0 && h("div.card", secretsOf(each.id, each.secrets, thenReload, each.placeholders)),
    h("h2", tools ? count(tools.length, "tool") : "Tools"),
    tools ? table(["Tool", "In its author's words"], tools) : empty("Not listed yet", "Check starts it, and asks for its tools."),
    h("h2", "Log"),
    each.log.length ? h("pre.log", { tabindex: 0 }, each.log.join("\n")) : h("p.muted", "It has not run yet."),
  ];
}

async function addPage() {
  const { catalogue } = await get("connectors");
  const review = h("div");
  const secrets = h("div.stack");
  const text = (placeholder) => h("input", { placeholder, autocomplete: "off", spellcheck: "false" });
  const kind = h("select", h("option", { value: "local" }, "A local command"), h("option", { value: "remote" }, "A remote server"),
    h("optgroup", { label: "From the catalogue" }, catalogue.map((each) => h("option", { value: `:${each.name}` }, `${each.name}: ${each.description}`))));
  const [name, command, url] = ["notes", "npx -y notes-server", "https://example.com/mcp"].map(text);
  const lines = h("textarea", { rows: 2, spellcheck: "false" });
  const fields = h("div.stack");
  const draw = () => {
    const isRemote = kind.value === "remote";
    const isOffered = kind.value.startsWith(":");
    lines.placeholder = isRemote ? "Authorization: Bearer ${TOKEN}" : "LOG_LEVEL=debug";
    command.placeholder = isOffered ? "" : "npx -y notes-server";
    fill(fields, !isOffered && field("Name", name),
      isRemote ? field("URL", url) : field(isOffered ? "More arguments" : "Command", command),
      field(isRemote ? "Headers" : "Variables", lines, "One on each line. ${NAME} stands for a secret."));
  };
  const addSecret = () => {
    const row = h("div.row", field("Secret's name", text("API_KEY")), field("Its value", secretInput()),
      button("Drop", () => void (row.remove(), fill(review)), { tone: "quiet" }));
    secrets.appendChild(row).querySelector("input").focus();
  };
  const formValues = () => ({
    name: kind.value.startsWith(":") ? kind.value.slice(1) : name.value,
    is_from_catalogue: kind.value.startsWith(":"),
    ...(kind.value === "remote" ? { url: url.value || " " } : { command: command.value }),
    lines: lines.value,
    secrets: Object.fromEntries([...secrets.children].map((row) => [...row.querySelectorAll("input")].map((each) => each.value.trim()))),
  });
  const preview = async () => {
    const typed = formValues();
    fill(review, reviewOf(typed, await post("connectors/preview", { form: typed })));
    review.scrollIntoView({ block: "nearest" });
  };
  kind.onchange = draw;
  draw();
  return [
    heading("Add a connector", "Its config is stored encrypted. A secret goes in, and is never shown again."),
    h("div.card", { oninput: () => fill(review) },
      form("Review", preview, field("Kind", kind), fields, secrets, h("div", button("Add a secret", addSecret)))),
    review,
  ];
}

function reviewOf(typed, { id, lines, replaces, advice }) {
  const save = async () => {
    const answer = await post("connectors/add", { form: typed, shown: lines });
    checks.delete(id);
    location.hash = `connectors/${encodeURIComponent(id)}`;
    return answer;
  };
  return h("article.card.review",
    h("h2", replaces ? `This will replace ${id}, and its grants may lapse` : `This will be saved as ${id}`),
    h("pre", lines.join("\n")),
    !typed.url && h("p", "It will run with your workspace, and ask you about each host that it connects to."),
    advice.map((line) => h("p.muted", line)),
    h("div", button("Save", save, { tone: "primary" })));
}
