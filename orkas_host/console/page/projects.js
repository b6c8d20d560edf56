import { liveView } from "./changes.js";
import { empty, h, heading, problem, table, tag } from "./dom.js";

const TONES = { ready: "good", unusable: "plain" };

export function projects() {
  const nothing = empty("No projects yet", "In a repo, run ", h("code", "orkas project install"), " or ",
    h("code", "orkas project add SOURCE"), ".");
  return [
    heading("Projects", "Only agents that work in a project get its parts. There they win over yours of the same name."),
    liveView("projects", {}, ({ projects }) => (projects.length ? projects.map(cardOf) : nothing))[0],
  ];
}

function cardOf(project) {
  const rows = project.parts.map((part) => [
    part.kind,
    h("strong", part.name),
    [h("span.muted.path", part.detail), h("div.row", part.skills.map((name) => tag(name)), part.commands.map((name) => h("code", `$ ${name}`)))],
    tag(part.state, TONES[part.state] ?? "warn"),
  ]);
  return h("article.card", { "aria-label": project.root },
    h("h2.path", project.root),
    project.problem && problem(project.problem),
    project.is_waiting && h("p", "Agents get the parts that wait once you run ", h("code", "orkas project install"), " there."),
    rows.length > 0 && table(["Kind", "Name", "From", "State"], rows));
}
