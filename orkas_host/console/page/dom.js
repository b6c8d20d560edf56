// Building the page. Every text becomes a text node, so none can become markup.

export function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  const given = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(given)) {
    if (name.startsWith("on") || name === "value") node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export function markdown(tree) {
  if (typeof tree === "string") return tree;
  const [tag, start] = tree[0].split(" ");
  return h(tag, { start }, tree.slice(1).map(markdown));
}

export const heading = (title, about, ...tools) =>
  h("header", h("div", h("h1", title), about && h("p.muted", about)), h("div.row", tools));

export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p", advice));
export const tag = (text, tone = "plain") => h(`span.tag.${tone}`, text);
export const problem = (text) => h("p.problem", { role: "alert" }, text);
export const field = (label, input, hint) => h("label.field", h("span", label), input, hint && h("small", hint));
export const link = (path, ...children) => h("a", { href: `#${path.map(encodeURIComponent).join("/")}` }, children);
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const table = (heads, rows) =>
  h("div.scroll", h("table", h("thead", h("tr", heads.map((head) => h("th", { scope: "col" }, head)))),
    h("tbody", rows.map((cells) => h("tr", cells.map((cell) => h("td", cell)))))));

export function time(seconds) {
  const moment = new Date(seconds * 1000);
  const isToday = moment.toDateString() === new Date().toDateString();
  const shown = moment.toLocaleString(undefined, { timeStyle: "medium", ...(isToday ? {} : { dateStyle: "medium" }) });
  return h("time", { datetime: moment.toISOString() }, shown);
}

let noticeTimer;

export function notice(text, isError = false) {
  const place = document.getElementById("notice");
  fill(place, h(isError ? "p.failed" : "p", text));
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => fill(place), isError ? 15000 : 4000);
}

/** Runs `work`, and disables `control` meanwhile. A failure is shown in `errors`, or else as a notice. */
export async function attempt(control, work, errors) {
  control.disabled = true;
  if (errors) fill(errors);
  try {
    const answer = await work();
    if (answer?.said) notice(answer.said);
  } catch (error) {
    errors ? fill(errors, problem(error.message)) : notice(error.message, true);
  } finally {
    control.disabled = false;
  }
}

export function button(label, work, { tone = "plain", question, ...attributes } = {}) {
  const onclick = () => (!question || confirm(question)) && attempt(node, work);
  const node = h(`button.${tone}`, { type: "button", onclick, ...attributes }, label);
  return node;
}

export function form(label, work, ...children) {
  const submit = h("button.primary", label);
  const errors = h("div.errors");
  const onsubmit = (event) => {
    event.preventDefault();
    if (!submit.disabled) attempt(submit, work, errors);
  };
  return h("form", { onsubmit }, children, submit, errors);
}

/** Returns an input, and shows in `place` what `load` gives for its text. A slow answer never replaces a later one. */
export function searchBox(label, place, load) {
  let latest = 0;
  let debounceTimer;
  const search = async () => {
    const searchId = ++latest;
    const shown = await load(input.value).catch((error) => problem(error.message));
    if (searchId === latest) fill(place, shown);
  };
  const oninput = () => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(search, 200);
  };
  const input = h("input", { type: "search", placeholder: label, "aria-label": label, oninput });
  search();
  return input;
}
