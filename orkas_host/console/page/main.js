import { audit, grants } from "./access.js";
import { connectors } from "./connectors.js";
import { conversations } from "./conversations.js";
import { empty, fill, h, heading, link, problem } from "./dom.js";
import { guardButtons } from "./input-guard.js";
import { memory } from "./memory.js";
import { packages } from "./packages.js";
import { projects } from "./projects.js";
import { onRequests, requestList } from "./requests.js";
import { skills } from "./skills.js";

const THEMES = ["auto", "light", "dark"];

function inbox({ signal }) {
  const keys = [h("kbd", "j"), " and ", h("kbd", "k"), " move between requests, and a button's key answers."];
  const nothing = empty("Nothing is waiting", "When an agent needs your consent, its request appears here. ",
    "To connect an agent, run ", h("code", "orkas connect claude"), ".");
  return [heading("Inbox", keys), requestList(() => true, signal, nothing)];
}

const PAGES = { inbox, conversations, grants, packages, skills, connectors, projects, memory, audit };
const titled = (name) => name[0].toUpperCase() + name.slice(1);
const main = document.querySelector("main");
const badge = h("span.badge");
const links = Object.keys(PAGES).map((name) => link([name], titled(name), name === "inbox" && badge));
let pageController = new AbortController();

/** A page gets the rest of the address, a signal for when it is left, and a way to be drawn anew. */
async function show() {
  pageController.abort();
  const { signal } = (pageController = new AbortController());
  try {
    const [asked, ...path] = location.hash.slice(1).split("/").map(decodeURIComponent);
    const name = Object.hasOwn(PAGES, asked) ? asked : "inbox";
    links.forEach((each) => each.setAttribute("aria-current", each.hash === `#${name}` && "page"));
    const content = await PAGES[name]({ path, signal, thenReload });
    if (!signal.aborted) fill(main, content);
  } catch (error) {
    if (!signal.aborted) fill(main, problem(error.message));
  }
}

async function thenReload(work) {
  const { signal } = pageController;
  try {
    return await work;
  } finally {
    if (!signal.aborted) await show();
  }
}

function themePicker() {
  const apply = () => (document.documentElement.dataset.theme = localStorage.theme = picker.value);
  const picker = h("select", { "aria-label": "Theme", onchange: apply },
    THEMES.map((theme) => h("option", { value: theme }, `${titled(theme)} theme`)));
  picker.value = THEMES.includes(localStorage.theme) ? localStorage.theme : "auto";
  apply();
  return picker;
}

fill(document.querySelector("nav"), h("div.brand", h("img", { src: "icon.svg", alt: "" }), "orkas"), links, themePicker());
onRequests((update) => {
  const waiting = update.pending?.length;
  fill(badge, update.error ? "!" : waiting > 0 && String(waiting));
  document.title = `${waiting ? `(${waiting}) ` : ""}orkas console`;
});
addEventListener("hashchange", () => show().then(() => main.focus({ preventScroll: true }), scrollTo(0, 0)));
guardButtons(main);
show();
