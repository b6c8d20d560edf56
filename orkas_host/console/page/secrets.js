import { post } from "./api.js";
import { button, field, form, h, textInput, wordsOf } from "./dom.js";

export const secretInput = () => h("input", { type: "password", autocomplete: "new-password", required: true });

/** Returns the names of an owner's secrets, and a form to add one. If `names` is given, only those are offered. */
export function secretsOf(owner, stored, names) {
  const name = names ? h("select", names.map((each) => h("option", each))) : textInput("API_KEY", { required: true });
  const [value, hosts] = [secretInput(), textInput("Its usual ones")];
  const store = async () => {
    const answer = await post("secrets/set", { owner, name: name.value.trim(), value: value.value, hosts: wordsOf(hosts) });
    value.value = "";
    return answer;
  };
  const remove = (each) => button("Remove", () => post("secrets/remove", { owner, name: each }),
    { tone: "quiet", question: `Remove ${each} from ${owner}?`, "aria-label": `Remove ${each}` });
  return h("div.stack",
    stored.length > 0 && h("div.row", stored.map((each) => h("span.chip", each.name, h("span.muted", each.hosts), remove(each.name)))),
    h("div.inline", form("Store", store, field("Secret", name), field("Value", value), field("Only for these hosts", hosts))));
}
