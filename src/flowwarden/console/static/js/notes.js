// What people have written about an incident.

import { post } from "./api.js";
import { fill, html } from "./dom.js";
import { action, card, time } from "./parts.js";
import { reload } from "./router.js";

/** Built once for a page, so that live updates never wipe a note that is being typed. */
export function notesCard(incidentPath) {
  const draft = `draft ${incidentPath}`; // outlasts leaving the page
  const text = html("textarea", {
    "aria-label": "Note",
    rows: 2,
    maxlength: 10_000,
    required: true,
    oninput: () => sessionStorage.setItem(draft, text.value),
  });
  text.value = sessionStorage.getItem(draft) ?? "";
  const add = html("button.small", "Add note");
  const onsubmit = async (event) => {
    event.preventDefault();
    add.disabled = true;
    await post(`${incidentPath}/notes`, { text: text.value }).finally(() => (add.disabled = false));
    text.value = "";
    sessionStorage.removeItem(draft);
    reload();
  };
  const list = html("ul.list");
  const element = card(
    "Notes",
    list,
    html("form.stack.tight", { onsubmit }, text, html("div", add)),
  );
  return (notes) => {
    fill(list, notes.map(note)).hidden = !notes.length;
    return element;
  };
}

function note({ id, author, created, text }) {
  const remove = () => confirm("Delete this note?") && post(`notes/${id}/delete`).then(reload);
  return html(
    "li",
    html(
      "div.row.apart",
      html("small", `${author}, `, time(created)),
      action("Delete", id, remove),
    ),
    text.split(/\r?\n/).map((line) => html("p", line)),
  );
}
