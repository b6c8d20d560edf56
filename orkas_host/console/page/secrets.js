import { post } from "./api.js";
import { button, field, form, h } from "./dom.js";

export const secretInput = () => h("input", { type: "password", autocomplete: "new-password", required: true });

/** Returns the names of an owner's secrets, and a form to add one. If `names` is given, only those are offered. */
export function secretsOf(owner, stored, reload, names) {
  const name = names
    ? h("select", names.map((each) => h("option", each)))
    : h("input", { required: true, placeholder: "API_KEY", autocomplete: "off" });
  const value = secretInput();
  const store = async () => reload(await post("secrets/set", { owner, name: name.value.trim(), value: value.value }));
  const remove = (each) => button("Remove", () => reload(post("secrets/remove", { owner, name: each })),
    { tone: "quiet", question: `Remove ${each} from ${owner}?` });
  return h("div.stack",
    stored.length > 0 && h("div.row", stored.map((each) => h("span.chip", each, remove(each)))),
    h("div.inline", form("Store", store, field("Secret", name), field("Value", value))));
}
