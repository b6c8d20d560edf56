import { get, post } from "./api.js";
import { button, empty, h, heading, searchBox, table, tag, time } from "./dom.js";

const TONES = { done: "good", refused: "bad", failed: "bad", invalid: "bad", started: "warn" };

export async function grants({ thenReload }) {
  const { agents, columns, grants, rules } = await get("grants");
  const chip = (grant) =>
    h(grant.lapsed ? "span.chip.lapsed" : "span.chip",
      grant.label, grant.for_a_run && " (this run)", grant.lapsed && " (lapsed)",
      button("Revoke", () => thenReload(post("grants/revoke", { id: grant.id })),
        { tone: "quiet", "aria-label": `Revoke ${grant.label} of ${grant.column} from ${grant.agent}` }));
  const cell = (agent, [kind, column]) => {
    const own = grants.filter((each) => each.agent === agent && each.kind === kind && each.column === column);
    return own.length ? own.map(chip) : h("span.muted", kind === "connector" ? "asks" : "-");
  };
  const heads = ["Agent", ...columns.map(([kind, column]) => [h("small", kind), h("span.path", column)])];
  const rows = agents.map((agent) =>
    [h("strong", agent === "all" ? "Every agent" : agent), ...columns.map((column) => cell(agent, column))]);
  return [
    heading("Grants", "What each agent may do without asking you again."),
    columns.length
      ? h("div.matrix", table(heads, rows))
      : empty("No grants yet", "Answer a request with Always, or run ", h("code", "orkas grants add --folder PATH"), "."),
    rules.length > 0 && [h("h2", "Your rules, which hold beside these"), h("ol", rules.map((rule) => h("li", rule)))],
  ];
}

export function audit() {
  const place = h("div");
  const box = searchBox("Filter by agent, tool or outcome", place, async (query) => {
    const { entries, more } = await get("audit", { query });
    if (!entries.length) {
      return query
        ? empty("No call matches", "Try fewer words.")
        : empty("No calls yet", "Each tool call of an agent is listed here. Start one with ", h("code", "orkas exec -- claude"), ".");
    }
    const rows = entries.map((each) =>
      [time(each.time), each.agent, h("code", each.call), tag(each.outcome, TONES[each.outcome]), each.decided_by ?? "-"]);
    return [
      table(["Time", "Agent", "Call", "Outcome", "Decided by"], rows),
      more && h("p.muted", "These are the newest. ", h("code", "orkas audit"), " reaches the rest."),
    ];
  });
  return [heading("Audit", "Who called what, and who decided. Arguments are not kept.", box), place];
}
