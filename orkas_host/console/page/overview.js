import { post } from "./api.js";
import { liveView } from "./changes.js";
import { button, count, h, heading, link, table, tag, time } from "./dom.js";

const MAX_FAULTS = 8;

export function overview() {
  const [place] = liveView("overview", {}, (data, keep) => {
    const steps = nextSteps(data);
    const card = (title, inputs, content) => keep(title, inputs, () => h("section.card", { "aria-label": title }, h("h2", title), content()));
    const counts = [data.packages, data.skills, data.connectors];
    return [
      keep("counts", counts, () => h("p", "Your agents share ", link(["skills"], count(data.skills, "skill")), ", ",
        link(["packages"], count(data.packages, "package")), " and ", link(["connectors"], count(data.connectors, "connector")), ".")),
      steps.length > 0 && card("Next", steps.map((step) => step.textContent), () => h("ol", steps)),
      data.agents.length > 0 && card("Agents", data.agents, () => data.agents.map(agentOf)),
      card("Not ready", data.faults, () => faultsOf(data.faults)),
      data.jobs.length > 0 && card("Jobs", data.jobs, () => table(["Job", "Of", "Agent", "In", "Since", ""], data.jobs.map(jobOf))),
    ];
  });
  return [heading("Overview", "Install a skill, a command or a server once, and every connected agent can use it."), place];
}

function nextSteps({ agents, packages, connectors, providers }) {
  const connect = agents.length
    ? h("li", "Connect an agent below. ", h("code", "orkas setup"), " connects them all, and takes over their servers.")
    : h("li", "No agent was found. Install one, such as Claude Code, and run ", h("code", "orkas setup"), ".");
  return [
    !agents.some((agent) => agent.is_connected) && connect,
    !packages && h("li", link(["packages"], "Install a package"), " of skills, such as ", h("code", "anthropics/skills"), "."),
    !connectors && h("li", link(["connectors", "+"], "Add an MCP server"), ", or take over your agents' with ", h("code", "orkas mcp import"), "."),
    !providers && h("li", "For ", link(["conversations"], "conversations"), " with the host's own agent, add a model: see ", h("code", "orkas provider --help"), "."),
  ].filter(Boolean);
}

const agentOf = ({ name, is_connected, fault, runs }) =>
  h("div.row.spread",
    h("p", h("strong", name), " ", is_connected ? tag("connected", "good") : tag("not connected", "warn"),
      runs > 0 && h("span.muted", ` ${count(runs, "run")} open`), fault && h("small", `In its config, ${fault}.`)),
    !is_connected && button("Connect", () => post("agents/connect", { agent: name }), { "aria-label": `Connect ${name}` }));

function faultsOf(faults) {
  const lines = faults.map(({ text, page }) => h("p", text, page.length > 0 && [" ", link(page, "Open")]));
  const rest = lines.slice(MAX_FAULTS);
  if (!lines.length) return h("p.muted", "Nothing. A skill's libraries are installed at its first use, once you agree.");
  return [lines.slice(0, MAX_FAULTS), rest.length > 0 && h("details", h("summary", `${rest.length} more`), h("div.stack", rest))];
}

const jobOf = (job) => [job.id, job.of, job.agent, h("span.path", job.workspace), time(job.started_at),
  button("Stop", () => post("jobs/stop", { key: job.key }), { tone: "quiet", "aria-label": `Stop job ${job.id} of ${job.agent}` })];
