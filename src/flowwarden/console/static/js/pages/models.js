import { get, post } from "../api.js";
import { html, region } from "../dom.js";
import { badge, button, card, empty, heading, pager, time, toast } from "../parts.js";
import { reload, route, setFilters } from "../router.js";

export function modelsPage() {
  const list = region(() => get("models", route().filters), draw);
  return { element: html("div.stack", heading("Models"), list.element), refresh: list.refresh };
}

function draw(page) {
  if (!page.total)
    return card(
      null,
      empty(
        "No model is kept here",
        html("code", "flowwarden watch"),
        " keeps a version each time it learns the site.",
      ),
    );
  const current = page.items.find((version) => version.in_use);
  const pinned =
    "You rolled back, so new versions are kept but not used. Choose the latest to follow them again.";
  return [
    current?.pinned && html("p.notice.warn", pinned),
    card(
      null,
      html(
        "ul.list",
        page.items.map((version) => item(version, current)),
      ),
      pager(page, (offset) => setFilters({ offset })),
    ),
    html("small", "Labels are kept apart from models, so rolling back loses none."),
  ];
}

async function use({ version }, before) {
  await post(`models/${version}/roll-back`);
  toast(`Version ${version} is in use.`, before && button("Undo", () => use(before), "small"));
  reload();
}

function item(version, current) {
  const action = version.version > current?.version ? "Use this" : "Roll back to this";
  return html(
    "li.stack.tight",
    html(
      "div.row.apart",
      html(
        "div.row",
        html("h2", `Version ${version.version}`),
        html("span.faint", version.origin, ", ", time(version.created)),
      ),
      version.in_use
        ? badge("good", "in use")
        : button(action, () => use(version, current), "small"),
    ),
    version.changes.length > 0 &&
      html(
        "ul.steps",
        version.changes.map((change) => html("li", change)),
      ),
  );
}
