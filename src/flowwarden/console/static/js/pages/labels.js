import { download, get } from "../api.js";
import { html, region } from "../dom.js";
import { counted, moment } from "../format.js";
import {
  badge,
  button,
  card,
  deviceLink,
  empty,
  heading,
  incidentAddress,
  pager,
  table,
  time,
} from "../parts.js";
import { route, setFilters } from "../router.js";
import { undo } from "../teaching.js";

function standing(label) {
  if (label.undone) return html("small", `undone by ${label.undone_by}`);
  const limit =
    label.expires &&
    html("small", `${label.expired ? "expired" : "until"} ${moment(label.expires)} `);
  return [
    limit,
    button(
      label.siblings > 1 ? `Undo all ${label.siblings}` : "Undo",
      () => undo(label.answer),
      "small",
    ),
  ];
}

export function labelTable(labels) {
  return table(
    [
      [
        "Label",
        (label) =>
          badge(label.undone ? "idle" : label.kind === "normal" ? "good" : "bad", label.kind),
      ],
      ["Device", (label) => deviceLink(label.device)],
      [
        "Incident",
        (label) => html("a.faint", { href: incidentAddress(label.incident) }, label.summary),
        "wide-only",
      ],
      ["By", (label) => label.author, "wide-only"],
      ["When", (label) => time(label.created), "wide-only"],
      ["", standing, "right"],
    ],
    labels,
  );
}

export function labelsPage() {
  const list = region(() => get("labels", route().filters), draw);
  const save = (format) => download("export/labels", { format }, `labels.${format}`);
  const author = html("input", {
    "aria-label": "Your name",
    placeholder: "Your name, for new labels",
    maxlength: 80,
    value: localStorage.getItem("author"),
    oninput: () => localStorage.setItem("author", author.value.trim()),
  });
  const top = heading(
    "Labels",
    author,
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
        html("a", { href: "#/review" }, "Review"),
        ", or label an incident on its page.",
      ),
    );
  return card(
    counted(page.total, "label"),
    labelTable(page.items),
    pager(page, (offset) => setFilters({ offset })),
  );
}
