import { get, post } from "./api.js";
import { button, count, empty, field, fill, form, h, heading, link, notice, problem, tag } from "./dom.js";
import { requestList } from "./requests.js";
import { secretsOf } from "./secrets.js";

const MAX_NAMED = 24;
const WORK = { update: "Looking for an update of", deps: "Working on the dependencies of" };

// These outlast the page, since the user may go to the inbox to answer a change's question.
const list = h("div.stack");
const outcome = h("div.stack", { role: "status" });

export async function packages({ signal }) {
  const reload = async (work) => {
    try {
      return await work;
    } finally {
      fill(list, listed(await get("packages"), act, reload));
    }
  };
  const run = async (work, path, fields) => {
    fill(outcome, h("p.working", work));
    outcome.scrollIntoView({ block: "nearest" });
    const { report, failure } = await reload(post(path, fields)).catch((error) => ({ failure: error.message }));
    fill(outcome, report && h(failure ? "pre.report.partly" : "pre.report", report), failure && problem(failure));
    if (failure && !outcome.isConnected) notice(`${work} has not gone through. Packages says why.`, true);
  };
  const act = (name, action) => run(`${WORK[action] ?? "Changing"} ${name}`, "packages/change", { name, action });

  const source = h("input", { required: true, placeholder: "anthropics/skills", autocomplete: "off" });
  const only = h("input", { placeholder: "All of them", autocomplete: "off" });
  const install = () => run(`Installing ${source.value}`, "packages/install",
    { source: source.value, skills: only.value.split(/[\s,]+/).filter(Boolean) });
  await reload();
  return [
    heading("Packages", "Repos of skills and commands, which agents get everywhere. You are asked before anything of theirs is built or updated."),
    h("div.card.inline", form("Install", install, field("owner/repo, URL or path", source), field("Only these skills", only))),
    requestList((request) => request.kind === "package" || (request.kind === "host" && request.call === "connect"), signal),
    outcome,
    list,
  ];
}

function listed({ packages, problems }, act, reload) {
  if (!packages.length && !problems.length) {
    return empty("No packages yet", "Install one above, such as ", h("code", "anthropics/skills"), ".");
  }
  return [problems.map(problem), packages.map((each) => cardOf(each, act, reload))];
}

function cardOf(each, act, reload) {
  const action = (label, name, options) => button(label, () => act(each.name, name), options);
  const more = each.skills.length - MAX_NAMED;
  return h("article.card", { "aria-label": each.name },
    h("div.row.spread",
      h("h2", each.name, !each.enabled && tag("disabled"), each.is_pending && tag("dependencies missing", "warn")),
      h("div.row",
        each.is_pending && action("Install dependencies", "deps", { tone: "primary" }),
        action("Update", "update"),
        each.can_roll_back && action("Roll back", "rollback"),
        each.enabled ? action("Disable", "disable") : action("Enable", "enable"),
        action("Remove", "remove", { tone: "danger" }))),
    h("p.muted.path", each.source, each.commit && ` at ${each.commit.slice(0, 8)}`),
    h("div.row",
      each.skills.slice(0, MAX_NAMED).map((name) => link(["skills", `${each.name}:${name}`], tag(name, "link"))),
      more > 0 && h("span.muted", `and ${count(more, "more skill")}`),
      each.commands.map((name) => h("code", `$ ${name}`))),
    h("details", { open: each.secrets.length > 0 }, h("summary", "Secrets"), secretsOf(each.name, each.secrets, reload)));
}
