import { download, get } from "../api.js";
import { html, region } from "../dom.js";
import { counted, moment } from "../format.js";
import {
  action,
  badge,
  button,
  card,
  empty,
  heading,
  incidentAddress,
  pager,
  siteBadge,
  time,
} from "../parts.js";
import { link, route, scope, setFilters } from "../router.js";
import { nameBox, termList, undo } from "../teaching.js";

function standing(label) {
  if (label.undone) return html("small", `undone by ${label.undone_by}`);
  const limit =
    label.expires &&
    html("small", `${label.expired ? "expired" : "until"} ${moment(label.expires)} `);
  return [
    label.replaced_by ? html("small", `replaced by ${label.replaced_by} `) : limit,
    action(label.siblings > 1 ? `Undo all ${label.siblings}` : "Undo", label.answer, () =>
      undo(label.answer),
    ),
  ];
}

function item(label) {
  const isOver = label.undone || label.replaced_by || label.expired;
  return html(
    "li.stack.tight",
    html(
      "div.row.apart",
      html(
        "div.row",
        badge(isOver ? "idle" : label.kind === "normal" ? "good" : "bad", label.kind),
        siteBadge(label.site),
        html("small", `by ${label.author}, `, time(label.created)),
      ),
      html("div.row", standing(label)),
    ),
    html("a", { href: incidentAddress(label.incident) }, label.summary),
    !isOver && label.terms.length > 0 && [html("small", "It excuses:"), termList(label.terms)],
  );
}

export const labelList = (labels) => html("ul.list", labels.map(item));

export function labelsPage() {
  const list = region(() => get("labels", route().filters), draw);
  const save = (format) => download("export/labels", { ...scope(), format }, `labels.${format}`);
  const top = heading(
    "Labels",
    nameBox(),
    button("Export CSV", () => save("csv")),
    button("Export JSON Lines", () => save("jsonl")),
  );
  return { element: html("div.stack", top, list.element), refresh: list.refresh };
}

function draw(page) {
  if (!page.total)
    return card(
      null,
      empty(
        "No labels",
        "Answer a question in ",
        html("a", { href: link("review") }, "Review"),
        ", or label an incident on its page.",
      ),
    );
  return card(
    counted(page.total, "label"),
    labelList(page.items),
    pager(page, (offset) => setFilters({ offset })),
  );
}
