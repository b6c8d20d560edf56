import { post } from "./api.js";
import { liveView } from "./changes.js";
import { button, count, empty, field, form, h, heading, problem, searchBox, table, tag, textInput } from "./dom.js";

const change = (action, name) => post("markets/change", { action, name });

export function marketplaces({ query }) {
  const source = textInput("anthropics/claude-plugins-official", { required: true });
  const [place, search] = liveView("markets", { query }, ({ markets, problems, plugins }, keep) => [
    problems.map(problem),
    markets.length > 0
      ? [keep("markets", markets, () => h("div.row", markets.map(marketOf))), keep("plugins", plugins, () => pluginsOf(plugins))]
      : empty("No marketplaces yet", "Add one above, such as ", h("code", "anthropics/claude-plugins-official"), "."),
  ]);
  return [
    heading("Marketplaces", "Lists of plugins. One that you install becomes a package.", searchBox("Search plugins", query, search)),
    h("div.card.inline", form("Add", () => change("add", source.value), field("owner/repo, URL or path", source))),
    place,
  ];
}

const marketOf = ({ name, plugins }) =>
  h("span.chip", h("strong", name), count(plugins, "plugin"),
    button("Refresh", () => change("update", name), { tone: "quiet", "aria-label": `Refresh ${name}` }),
    button("Remove", () => change("remove", name), { tone: "quiet", "aria-label": `Remove ${name}`, question: `Remove the marketplace ${name}? Its installed plugins stay.` }));

function pluginsOf(plugins) {
  const rows = plugins.map(({ id, name, market, description, installed }) => [
    [h("strong", name), h("small", market)],
    h("span.clamped", description),
    installed ? tag("installed", "good") : button("Install", () => change("install", id), { "aria-label": `Install ${id}` }),
  ]);
  return rows.length ? table(["Plugin", "In its author's words", ""], rows) : empty("No plugin matches", "Try other words.");
}
