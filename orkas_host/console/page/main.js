import { showActivity } from "./activity.js";
import { audit } from "./audit.js";
import { follow, onChange } from "./changes.js";
import { connectors } from "./connectors.js";
import { conversations } from "./conversations.js";
import { fill, h, heading, link, problem } from "./dom.js";
import { grants } from "./grants.js";
import { guardButtons } from "./input-guard.js";
import { marketplaces } from "./marketplaces.js";
import { memory } from "./memory.js";
import { overview } from "./overview.js";
import { packages } from "./packages.js";
import { projects } from "./projects.js";
import { skills } from "./skills.js";

const THEMES = ["auto", "light", "dark"];

/** The requests are below every page. This one leaves them all the room. */
const inbox = () => heading("Inbox", [h("kbd", "j"), " and ", h("kbd", "k"), " move between requests, and a button's key answers."]);

const PAGES = { overview, inbox, conversations, grants, packages, marketplaces, skills, connectors, projects, memory, audit };
const titled = (name) => name[0].toUpperCase() + name.slice(1);
const place = document.getElementById("page");
const badge = h("span.badge");
const links = Object.keys(PAGES).map((name) => link([name], titled(name), name === "inbox" && badge));

/** A page gets the rest of the address, and the search that the address holds. */
function show() {
  const [address, search] = location.hash.slice(1).split("?");
  follow();
  try {
    const [asked, ...path] = address.split("/").map(decodeURIComponent);
    const name = Object.hasOwn(PAGES, asked) ? asked : "overview";
    document.body.dataset.page = name;
    links.forEach((each) => each.setAttribute("aria-current", each.hash === `#${name}` && "page"));
    links.find((each) => each.hash === `#${name}`).scrollIntoView({ block: "nearest", inline: "center" });
    showActivity({ isInbox: name === "inbox", conversation: name === "conversations" && path[0] });
    fill(place, PAGES[name]({ path, query: new URLSearchParams(search).get("query") ?? "" }));
  } catch (error) {
    fill(place, problem(error.message));
  }
  place.scrollTo(0, 0);
  place.focus({ preventScroll: true });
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
onChange("requests", (update) => {
  const waiting = update.pending?.length;
  fill(badge, update.error ? "!" : waiting > 0 && String(waiting));
  document.title = `${waiting ? `(${waiting}) ` : ""}orkas console`;
});
addEventListener("hashchange", show);
guardButtons(document.querySelector("main"));
show();
