import { post } from "./api.js";
import { follow, liveView } from "./changes.js";
import { button, empty, field, fill, form, h, heading, link, markdown, problem, table, tag, time } from "./dom.js";

const TONES = { done: "good", failed: "bad", waiting: "warn", running: "link", interrupted: "warn" };
const ITEMS = {
  user: (item) => h("div.message.own", item.text),
  reply: (item) => h("div.message", h("div.who", item.by), h("div.prose", markdown(item.page))),
  passing: (item) => h("p.passing", item.text),
  remark: (item) => h("p.muted", item.text),
  failure: (item) => problem(item.text),
  card: (item) =>
    h("details.tool",
      h("summary", h("span.who", item.by), " ", h("code", item.title), item.fault && tag(item.fault, item.fault === "denied" ? "warn" : "bad")),
      h("pre", item.arguments), h("pre", item.result)),
};

/** Unsent messages are kept here by conversation, so that they outlast a visit to another page. */
const drafts = new Map();
let chosenAgent;
addEventListener("beforeunload", (event) => drafts.size > 0 && event.preventDefault());

export const conversations = (page) => (page.path[0] ? detailPage(page) : listPage());

function composer(id, label, send, ...more) {
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    text.form.requestSubmit();
  };
  const oninput = () => (text.value.trim() ? drafts.set(id, text.value) : drafts.delete(id));
  const text = h("textarea", { rows: 2, required: true, "aria-label": "Message", value: drafts.get(id) ?? "", onkeydown, oninput });
  const submit = async () => {
    const typed = text.value;
    await send(typed);
    if (text.value.startsWith(typed)) text.value = text.value.slice(typed.length);
    oninput();
  };
  return [text, h("div.inline", form(label, submit, text, more))];
}

function listPage() {
  const [place] = liveView("conversations", {}, ({ conversations, problems, agents, workspace }, keep) => {
    const rows = conversations.map((each) => [
      link(["conversations", each.id], h("span.clamped", each.title || each.id)),
      each.agent, each.on || each.workspace.split("/").at(-1), tag(each.status, TONES[each.status]), time(each.changed_at),
    ]);
    return [
      keep("starter", agents, () => starterOf(agents, workspace)),
      problems.map(problem),
      rows.length
        ? table(["About", "With", "In", "Status", "Changed"], rows)
        : empty("No conversations yet", "Start one above. It needs a model: see ", h("code", "orkas provider --help"), "."),
    ];
  });
  return [heading("Conversations", "With the host's own agent and its members."), place];
}

function starterOf(agents, workspace) {
  const agent = h("select", { onchange: () => (chosenAgent = agent.value) },
    agents.map((name) => h("option", { selected: name === chosenAgent }, name)));
  const start = async (text) => {
    location.hash = `conversations/${(await post("conversations/send", { text, agent: agent.value })).id}`;
  };
  const [text, starter] = composer("", "Start", start, agents.length > 1 && field("With", agent));
  text.placeholder = `Give a task, to be done in ${workspace}`;
  return h("div.card", starter);
}

function detailPage({ path: [id] }) {
  const [top, items, running, failure] = [h("div.stack"), h("div.stack"), h("div.stack"), h("div")];
  const stop = button("Stop", () => post("conversations/stop", { id }), { tone: "danger", hidden: true, "data-urgent": true });
  const resume = button("Go on", () => post("conversations/send", { id, text: "" }), { hidden: true });
  const [text, sender] = composer(id, "Send", (typed) => post("conversations/send", { id, text: typed }), resume, stop);
  const box = h("div.card.composer", { hidden: true }, sender);
  const onUpdate = (update) => {
    fill(failure, update.error && problem(update.error.message));
    if (update.error) return;
    const added = update.items.slice(Math.max(items.children.length - update.first, 0));
    for (const item of added) items.append(ITEMS[item.kind](item));
    box.hidden = false;
    fill(top, heading([h("span.clamped", update.title), tag(update.status, TONES[update.status])], `${update.id}, in ${update.on || update.workspace}`),
      h("div.row", update.members.map((member) => memberOf(member, update.floor))));
    const work = update.running.length || update.streamed.length ? update.running : ["Thinking"];
    fill(running, update.streamed.map(ITEMS.reply), update.status === "running" && work.map((line) => h("p.working", line)));
    text.placeholder = `Message ${update.floor}, or @name. Shift-Enter breaks the line.`;
    stop.hidden = !update.can_be_stopped;
    resume.hidden = !["interrupted", "failed"].includes(update.status);
  };
  follow("conversations/watch", { id }, onUpdate);
  return keptAtEnd(h("div.stack", top, items, running, failure, box));
}

/** Keeps the page at the content's end as that grows, or as a request takes room, until the user scrolls up. */
function keptAtEnd(content) {
  const page = document.getElementById("page");
  let [isAtEnd, lastTop] = [true, 0];
  const onScroll = () => {
    const isNearEnd = page.scrollHeight - page.scrollTop - page.clientHeight < 40;
    [isAtEnd, lastTop] = [isNearEnd || (isAtEnd && page.scrollTop >= lastTop), page.scrollTop];
  };
  const observer = new ResizeObserver(() => {
    if (content.isConnected) return isAtEnd && page.scrollTo(0, page.scrollHeight);
    observer.disconnect();
    page.removeEventListener("scroll", onScroll);
  });
  page.addEventListener("scroll", onScroll);
  [content, page].forEach((each) => observer.observe(each));
  return content;
}

const memberOf = ({ name, is_busy }, floor) =>
  h(name === floor ? "span.chip.floor" : "span.chip", name, name === floor && " · has the floor", is_busy && " · at work");
