import { post } from "./api.js";
import { liveView } from "./changes.js";
import { button, empty, field, form, h, heading, link, problem, tag, textInput, wordsOf } from "./dom.js";
import { secretsOf } from "./secrets.js";

const MAX_NAMED = 24;

export function packages() {
  const [source, only] = [textInput("anthropics/skills", { required: true }), textInput("All of them")];
  const install = () => post("packages/install", { source: source.value, skills: wordsOf(only) });
  const [place] = liveView("packages", {}, ({ packages, problems }, keep) => [
    problems.map(problem),
    packages.map((each) => keep(each.name, each, () => cardOf(each, keep))),
    !packages.length && !problems.length &&
      empty("No packages yet", "Install one above, such as ", h("code", "anthropics/skills"), ", or a plugin from a ", link(["marketplaces"], "marketplace"), "."),
  ]);
  return [
    heading("Packages", "Repos of skills and commands, which agents get everywhere. You are asked before anything of theirs is built or updated."),
    h("div.card.inline", form("Install", install, field("owner/repo, URL or path", source), field("Only these skills", only))),
    place,
  ];
}

function cardOf(each, keep) {
  const action = (label, action, options) => button(label, () => post("packages/change", { name: each.name, action }), options);
  const skills = each.skills.map(skillOf);
  const unready = each.skills.filter((skill) => skill.needs.length > 0).length;
  return h("article.card", { "aria-label": each.name },
    h("div.row.spread",
      h("h2", each.name, !each.enabled && tag("disabled"), each.is_pending && tag("dependencies missing", "warn")),
      h("div.row",
        each.is_pending && action("Install dependencies", "deps", { tone: "primary" }),
        action("Update", "update"),
        each.rollback && action(each.rollback, "rollback"),
        each.enabled ? action("Disable", "disable") : action("Enable", "enable"),
        action("Remove", "remove", { tone: "danger" }))),
    h("p.muted.path", each.source, each.version && ` at ${each.version}`, unready > 0 && ` · ${unready} not ready yet`),
    h("div.row", skills.slice(0, MAX_NAMED),
      each.commands.map((name) => h("code", `$ ${name}`)),
      each.connectors.map((id) => link(["connectors", id], tag(`server ${id}`, "link")))),
    skills.length > MAX_NAMED && h("details", h("summary", `${skills.length - MAX_NAMED} more`), h("div.row", skills.slice(MAX_NAMED))),
    keep(`secrets ${each.name}`, each.secrets, () =>
      h("details", { open: each.secrets.length > 0 }, h("summary", "Secrets"), secretsOf(each.name, each.secrets))));
}

function skillOf({ id, name, kind, needs }) {
  const node = link(["skills", id], tag({ skill: name, command: `/${name}` }[kind] ?? `${kind} ${name}`, needs.length ? "warn" : "link"));
  node.title = needs.length ? `${id} needs ${needs.join(", ")}` : id;
  return node;
}
