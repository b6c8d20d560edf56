import { liveView } from "./changes.js";
import { empty, fill, h, heading, searchBox, table, tableRow, tag, time } from "./dom.js";

const TONES = { done: "good", refused: "bad", failed: "bad", invalid: "bad", started: "warn" };

export function audit({ query }) {
  const list = table(["Time", "Agent", "Call", "Outcome", "Decided by"], []);
  const [place, search] = liveView("audit", { query }, ({ entries, more }, keep) => {
    if (!entries.length) {
      return box.value
        ? empty("No call matches", "Try fewer words.")
        : empty("No calls yet", "Each tool call of an agent is listed here. Start one with ", h("code", "orkas exec -- claude"), ".");
    }
    const rows = entries.map((each) => keep(`${each.id} ${each.time}`, each, () =>
      tableRow([time(each.time), each.agent, h("code", each.call), tag(each.outcome, TONES[each.outcome]), each.decided_by ?? "-"])));
    fill(list.querySelector("tbody"), rows);
    return [
      list,
      more && h("p.muted", "These are the newest. ", h("code", "orkas audit"), " reaches the rest."),
    ];
  });
  const box = searchBox("Filter by agent, call, outcome or decider", query, search);
  return [heading("Audit", "Who called what, and who decided. Arguments are not kept.", box), place];
}
