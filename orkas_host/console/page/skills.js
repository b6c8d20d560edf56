import { get, post } from "./api.js";
import { button, empty, h, heading, link, markdown, problem, searchBox, table, tag } from "./dom.js";

const TONES = { active: "good", shadowed: "warn" };

export const skills = (page) => (page.path[0] ? detailPage(page) : listPage());

function listPage() {
  const place = h("div");
  const box = searchBox("Search skills", place, async (query) => {
    const { skills, total, problems } = await get("skills", { query });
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
  return [heading("Skills", ["Agents get these everywhere, and more in ", link(["projects"], "projects"), ". Of two with one name, custom wins over marketplace, package and global."], box), place];
}

const stateTags = (skill) => [
  tag(skill.state, TONES[skill.state]),
  skill.needs?.length > 0 && h("small", `needs ${skill.needs.join(", ")}`),
  skill.shadows.length > 0 && h("small", `shadows ${skill.shadows.join(", ")}`),
  skill.shadowed_by.length > 0 && h("small", `by ${skill.shadowed_by.join(", ")}`),
];

async function detailPage({ path: [id, path = ""], thenReload }) {
  const skill = await get("skills/read", { id, path });
  const enabled = skill.state === "disabled";
  const toggle = button(enabled ? "Enable" : "Disable", () => thenReload(post("skills/switch", { id: skill.id, enabled })));
  const rivals = skill.rivals.map((each) => [link(["skills", each.id], each.id), each.tier, stateTags(each)]);
  return [
    heading([skill.name, tag(skill.state, TONES[skill.state])], skill.description, toggle),
    h("p.muted.path", skill.folder),
    (skill.readiness.length ? skill.readiness : ["It is ready to run."]).map((line) => h("p.muted", line)),
    rivals.length > 1 && table(["Skills of this name, best first", "Tier", "State"], rivals),
    h("div.row", link(["skills", id], tag("Instructions", path ? "link" : "good")),
      skill.files.map((file) => link(["skills", id, file], tag(file, file === path ? "good" : "link")))),
    h("article.card.prose", markdown(skill.page)),
    !path && h("details", h("summary", "The file as it is written"), h("pre", skill.source)),
  ];
}
