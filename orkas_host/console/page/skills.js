import { post } from "./api.js";
import { liveView } from "./changes.js";
import { button, count, empty, h, heading, link, markdown, problem, searchBox, table, tag } from "./dom.js";

const TONES = { active: "good", shadowed: "warn" };

export const skills = (page) => (page.path[0] ? detailPage(page) : listPage(page));

function listPage({ query }) {
  const [place, search] = liveView("skills", { query }, ({ skills, total, problems }) => {
    const rows = skills.map((skill) =>
      [link(["skills", skill.id], h("strong", skill.name)), h("span.clamped", skill.description), skill.shelf, stateTags(skill)]);
    return [
      problems.map(problem),
      rows.length
        ? table(["Skill", "What it does", "From", "State"], rows)
        : empty("No skill matches", "Try other words, or install a ", link(["packages"], "package"), "."),
      total > rows.length && h("p.muted", `These are the first ${rows.length} of ${total}. Search for the rest.`),
    ];
  });
  const box = searchBox("Search skills", query, search);
  return [heading("Skills", ["Agents get these everywhere, and more in ", link(["projects"], "projects"), ". Of two with one name, custom wins over marketplace, package and global."], box), place];
}

const stateTags = (skill) => [
  tag(skill.state, TONES[skill.state]),
  skill.needs?.length > 0 && h("small", `needs ${skill.needs.join(", ")}`),
  skill.shadows.length > 0 && h("small", `shadows ${skill.shadows.join(", ")}`),
  skill.shadowed_by.length > 0 && h("small", `by ${skill.shadowed_by.join(", ")}`),
];

const detailPage = ({ path: [id, path = ""] }) => liveView("skills/read", { id, path }, (skill) => detailsOf(skill, path))[0];

function detailsOf(skill, path) {
  const enabled = skill.state === "disabled";
  const toggle = button(enabled ? "Enable" : "Disable", () => post("skills/switch", { id: skill.id, enabled }));
  const rivals = skill.rivals.map((each) => [link(["skills", each.id], each.id), each.tier, stateTags(each)]);
  const files = skill.files.map((file) => link(["skills", skill.id, file], tag(file, file === path ? "good" : "link")));
  const readiness = skill.readiness.length || enabled ? skill.readiness : ["It is ready to run."];
  return [
    heading([skill.name, tag(skill.state, TONES[skill.state])], h("span.clamped", skill.description), toggle),
    skill.disabled_package && h("p.passing", `Its package, ${skill.disabled_package}, is disabled. Enable that under `, link(["packages"], "Packages"), "."),
    h("div", [skill.folder, ...readiness].map((line) => h("small.path", line))),
    rivals.length > 1 && h("details", { open: skill.state === "shadowed" },
      h("summary", `${rivals.length} skills have this name`), table(["Best first", "Tier", "State"], rivals)),
    path && h("p", link(["skills", skill.id], "Instructions"), " / ", h("code", path)),
    files.length > 0 && h("details", h("summary", count(files.length, "file")), h("div.row", files)),
    h("article.card.prose", markdown(skill.page)),
    !path && h("details", h("summary", "The file as it is written"), h("pre", skill.source)),
  ];
}
