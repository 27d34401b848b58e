import { get, post } from "../api.js";
import { html, region } from "../dom.js";
import {
  action,
  badge,
  button,
  card,
  empty,
  heading,
  pager,
  siteBadge,
  siteName,
  time,
  toast,
} from "../parts.js";
import { reload, route, setFilters } from "../router.js";

export function modelsPage() {
  const list = region(() => Promise.all([get("models", route().filters), get("sites")]), draw);
  const element = html("div.stack", heading("Models"), list.element);
  return { element, refresh: list.refresh, follows: ["site"] };
}

function draw([page, sites]) {
  if (!page.total && sites.length)
    return card(null, empty("Models stay at their sites", "See them, and roll back, in a site's own console."));
  if (!page.total)
    return card(
      null,
      empty(
        "No model is kept here",
        html("code", "flowwarden watch"),
        " keeps a version each time it learns the site.",
      ),
    );
  const needsSaying = ({ pinned, version }) =>
    pinned || !page.items.some((item) => item.version === version);
  const current = ({ site }) => page.in_use.find((version) => version.site === site);
  return [
    page.in_use.filter(needsSaying).map((version) => inUse(version, page.in_use.length > 1)),
    card(
      null,
      html(
        "ul.list",
        page.items.map((version) => item(version, current(version))),
      ),
      pager(page, (offset) => setFilters({ offset })),
    ),
    html("small", "Labels are kept apart from models, so rolling back loses none."),
  ];
}

const PINNED =
  " You rolled back, so new versions are kept but not used. Choose the latest to follow them again.";

function inUse({ version, site, origin, created, pinned }, hasSites) {
  return html(
    `p.notice.${pinned ? "warn" : "good"}`,
    hasSites && `${siteName(site)}: `,
    html("strong", `Version ${version} is in use`),
    ` (${origin}, `,
    time(created),
    ").",
    pinned && PINNED,
  );
}

async function use({ version }, before) {
  await post(`models/${version}/roll-back`);
  toast(`Version ${version} is in use.`, before && button("Undo", () => use(before), "small"));
  reload();
}

function item(version, current) {
  const verb = version.version > current?.version ? "Use this" : "Roll back to this";
  return html(
    "li.stack.tight",
    html(
      "div.row.apart",
      html(
        "div.row",
        html("h2", `Version ${version.version}`),
        siteBadge(version.site),
        html("span.faint", version.origin, ", ", time(version.created)),
      ),
      version.in_use
        ? badge("good", "in use")
        : action(verb, version.version, () => use(version, current)),
    ),
    version.changes.length > 0 &&
      html(
        "ul.steps",
        version.changes.map((change) => html("li", change)),
      ),
  );
}
