import { liveView } from "./changes.js";
import { empty, h, heading, searchBox, table, tag, time } from "./dom.js";

const TONES = { done: "good", refused: "bad", failed: "bad", invalid: "bad", started: "warn" };

export function audit({ query }) {
  const [place, search] = liveView("audit", { query }, ({ entries, more }) => {
    if (!entries.length) {
      return box.value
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
  const box = searchBox("Filter by agent, call, outcome or decider", query, search);
  return [heading("Audit", "Who called what, and who decided. Arguments are not kept.", box), place];
}
