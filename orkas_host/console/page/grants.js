import { post } from "./api.js";
import { liveView } from "./changes.js";
import { button, count, empty, h, heading, link, problem, table, tag } from "./dom.js";

const MAX_NAMED = 6;
const TONES = { allowed: "good", denied: "bad", asks: "plain" };

export function grants() {
  const [place] = liveView("grants", {}, ({ agents, rules, problem: fault, workspace }, keep) => [
    fault && problem(fault),
    !rules.length && !agents.some((agent) => agent.grants.length) &&
      empty("No grants yet", "Answer a request with Always, or run ", h("code", "orkas grants add --folder PATH"), "."),
    agents.map((agent) => keep(agent.name, agent, () => cardOf(agent))),
    rules.length > 0 && keep(null, rules, () =>
      h("div.card", h("h2", "Your rules"), rules.map((rule) => h("p", rule)), h("p.muted", `The rights above are those in ${workspace}.`))),
  ]);
  return [heading("Grants", "What each agent may do without asking you again, and by which grant or rule."), place];
}

function cardOf({ name, grants, connectors }) {
  const title = name === "all" ? "Every agent" : name;
  const alwaysAsks = (verdicts) => verdicts.every(({ verdict, by }) => verdict === "asks" && !by);
  const subjects = new Map();
  for (const [id, verdicts] of Object.entries(connectors)) {
    if (!alwaysAsks(verdicts) && verdicts[0].verdict !== "disabled") subjects.set(`connector ${id}`, { kind: "connector", subject: id, own: [] });
  }
  for (const grant of grants) {
    const key = `${grant.kind} ${grant.subject}`;
    subjects.set(key, { ...grant, own: [...(subjects.get(key)?.own ?? []), grant] });
  }
  const rows = [...subjects.values()].map(({ kind, subject, own }) => [
    [h("small", kind), kind === "connector" ? link(["connectors", subject], subject) : h("span.path", subject)],
    kind === "connector" && connectors[subject] ? connectors[subject].map(verdictOf) : own.some((each) => !each.lapsed) && tag("allowed", "good"),
    h("div.row", chipsOf(own, name)),
  ]);
  const asking = Object.keys(connectors).filter((id) => !subjects.has(`connector ${id}`) && alwaysAsks(connectors[id]));
  return h("article.card.rights", { "aria-label": title },
    h("h2", title),
    rows.length > 0 && table(["What", "Rights", "Its own grants"], rows),
    asking.length > 0
      ? h("details", h("summary", `It asks before it uses ${count(asking.length, `${rows.length ? "other " : ""}connector`)}`), h("p.muted", asking.join(", ")))
      : !rows.length && h("p.muted", "It has no grant of its own."));
}

function verdictOf({ verdict, by, tools }, _at, all) {
  const named = tools.length > MAX_NAMED ? count(tools.length, "tool") : tools.join(", ");
  const isAll = all.length === 1 && (!tools.length || verdict !== "allowed");
  return h("p", { title: tools.join(", ") }, tag(verdict, TONES[verdict]), " ", isAll ? "every tool" : named, by && h("span.muted", `, by ${by}`));
}

function chipsOf(own, agent) {
  const revoke = (label, grants, what) => button(label, () => post("grants/revoke", { ids: grants.map((grant) => grant.id) }),
    { tone: "quiet", "aria-label": `Revoke ${what} of ${grants[0].subject} from ${agent}` });
  const chips = own.map((grant) => h(grant.lapsed ? "span.chip.warn" : "span.chip.good",
    grant.label, grant.for_a_run && " (this run)", grant.lapsed && " (lapsed)", revoke("Revoke", [grant], grant.label)));
  return [
    own.length > MAX_NAMED ? h("details", h("summary", count(own.length, "grant")), h("div.row", chips)) : chips,
    own.length > 1 && revoke("Revoke all", own, "all"),
  ];
}
