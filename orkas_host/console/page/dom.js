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

/** Sets a node's children. One that it has already stays in place, and so keeps its focus and its scrolling. */
export function fill(node, ...children) {
  const wanted = children.flat(Infinity).filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : new Text(child)));
  const staying = new Set(wanted);
  for (const child of [...node.childNodes]) if (!staying.has(child)) child.remove();
  let next = node.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else node.insertBefore(child, next);
  }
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
    h("tbody", rows.map(tableRow))));

export const tableRow = (cells) => h("tr", cells.map((cell) => h("td", cell)));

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

export const textInput = (placeholder, attributes) =>
  h("input", { placeholder, autocomplete: "off", spellcheck: "false", ...attributes });

export const wordsOf = (input) => input.value.split(/[\s,]+/).filter(Boolean);

/** Returns an input whose text is kept in the page's address, so that Back and a reload bring it back. */
export function searchBox(label, value, onSearch) {
  let debounceTimer;
  const oninput = () => {
    const [path] = location.hash.split("?");
    history.replaceState(null, "", input.value ? `${path}?${new URLSearchParams({ query: input.value })}` : path);
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(() => input.isConnected && onSearch({ query: input.value }), 200);
  };
  const input = h("input", { type: "search", placeholder: label, "aria-label": label, value, oninput });
  return input;
}
