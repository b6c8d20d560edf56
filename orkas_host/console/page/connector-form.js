// The form that adds a connector, or edits one. What it would save is shown first.

import { get, post } from "./api.js";
import { button, field, fill, form, h, heading, problem, textInput } from "./dom.js";
import { secretInput } from "./secrets.js";

export function connectorForm(id = "") {
  const place = h("div.stack");
  get("connectors/form", { id }).then(formOf, (error) => problem(error.message)).then((content) => fill(place, content));
  const about = id ? "Leave [secret] as it is to keep that value." : "Its config is stored encrypted. A secret goes in, and is never shown again.";
  return [heading(id ? `Edit ${id}` : "Add a connector", about), place];
}

function formOf({ catalogue = [], form: old, has_own_command }) {
  const [review, secrets, fields] = [h("div"), h("div.stack"), h("div.stack")];
  const kind = h("select", h("option", { value: "local" }, "A local command"), h("option", { value: "remote", selected: Boolean(old?.url) }, "A remote server"),
    h("optgroup", { label: "From the catalogue" }, catalogue.map((each) => h("option", { value: `:${each.name}` }, `${each.name}: ${each.description}`))));
  const area = (value = "") => h("textarea", { rows: Math.max(value.split("\n").length, 2), spellcheck: "false", value });
  const name = textInput("notes", { value: old?.name ?? "" });
  const command = Object.assign(area(old?.command), { readOnly: Boolean(old) && !has_own_command });
  const url = textInput("https://example.com/mcp", { value: old?.url ?? "" });
  const hosts = textInput("api.example.com", { value: old?.hosts ?? "" });
  const [lines, paths] = [area(old?.lines), area(old?.paths)];
  const draw = () => {
    const isRemote = kind.value === "remote";
    const isOffered = kind.value.startsWith(":");
    lines.placeholder = isRemote ? "Authorization: Bearer ${TOKEN}" : "LOG_LEVEL=debug";
    command.placeholder = isOffered ? "" : "npx -y notes-server";
    fill(fields, !old && !isOffered && field("Name", name),
      isRemote ? field("URL", url) : field(isOffered ? "More arguments" : "Command", command, "Type it as you would in a shell."),
      field(isRemote ? "Headers" : "Variables", lines, "One on each line. ${NAME} stands for a secret."),
      !isRemote && [field("Hosts", hosts, "It connects to these without asking."), field("Other paths", paths, "It may use these beside the workspace. One on each line.")]);
  };
  const addSecret = () => {
    const row = h("div.row", field("Secret's name", textInput("API_KEY")), field("Its value", secretInput()),
      button("Drop", () => void (row.remove(), fill(review)), { tone: "quiet" }));
    secrets.appendChild(row).querySelector("input").focus();
  };
  const formValues = () => ({
    name: kind.value.startsWith(":") ? kind.value.slice(1) : name.value,
    is_from_catalogue: kind.value.startsWith(":"),
    revision: old?.revision ?? null,
    ...(kind.value === "remote" ? { url: url.value || " " } : { command: command.value, hosts: hosts.value, paths: paths.value }),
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
    h("div.card", { oninput: () => fill(review) },
      form("Review", preview, !old && field("Kind", kind), fields, secrets, h("div", button("Add a secret", addSecret)))),
    review,
  ];
}

function reviewOf(typed, { id, lines, replaces, advice }) {
  const save = async () => {
    const answer = await post("connectors/add", { form: typed, shown: lines });
    location.hash = `connectors/${encodeURIComponent(id)}`;
    return answer;
  };
  return h("article.card.review",
    h("h2", replaces ? `This will replace ${id}, and its grants may lapse` : `This will be saved as ${id}`),
    h("pre", lines.join("\n")),
    advice.map((line) => h("p.muted", line)),
    h("div", button("Save", save, { tone: "primary" })));
}
