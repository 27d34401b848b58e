import { download, get } from "../api.js";
import { html, region } from "../dom.js";
import { counted } from "../format.js";
import { acknowledge, incidentList } from "../incident-parts.js";
import { action, button, card, empty, heading, pager, searchBox, select } from "../parts.js";
import { route, scope, setFilters } from "../router.js";

const SHOW = [
  ["", "Any state"],
  ["waiting", "Waiting"],
  ["ongoing", "Ongoing"],
  ["acknowledged", "Acknowledged"],
  ["normal", "Labelled normal"],
];
const LOWEST = [
  ["", "Any severity"],
  ["medium", "Medium and high"],
  ["high", "High"],
];

const filter = (label, name, options) =>
  select(label, options, route().filters[name] ?? "", (value) => setFilters({ [name]: value }));

export function incidentsPage() {
  const list = region(() => get("incidents", route().filters), draw);
  // The chosen kind is listed even where the time shown has none, since it still filters.
  const kinds = region(
    async () => [...new Set([...(await get("kinds", scope())), route().filters.kind])].filter(Boolean),
    (names) => filter("Kind", "kind", [["", "Any kind"], ...names.map((name) => [name, name])]),
  );
  const save = (format) =>
    download("export/incidents", { ...route().filters, format }, `incidents.${format}`);
  const { device, group, search } = route().filters;
  const only = (text, name) => {
    const element = button(`${text} ✕`, () => {
      element.remove();
      setFilters({ [name]: "" });
    });
    return element;
  };
  const element = html(
    "div.stack",
    heading(
      "Incidents",
      button("Export CSV", () => save("csv")),
      button("Export JSON Lines", () => save("jsonl")),
    ),
    html(
      "div.row",
      searchBox("Search: a name, an address[:port], a network", search, (text) =>
        setFilters({ search: text }),
      ),
      device && only(`Only ${device}`, "device"),
      group && only("Only one group", "group"),
      filter("State", "show", SHOW),
      filter("Severity", "severity", LOWEST),
      kinds.element,
    ),
    list.element,
  );
  return { element, refresh: () => Promise.all([list.refresh(), kinds.refresh()]) };
}

function draw(page) {
  const waiting = page.items
    .filter(({ acknowledged, label }) => !acknowledged && label !== "normal")
    .map(({ id }) => id);
  const all =
    waiting.length > 1 &&
    action(`Acknowledge these ${waiting.length}`, waiting, () => acknowledge(waiting));
  const next = pager(page, (offset) => setFilters({ offset }));
  if (page.items.length)
    return card(
      [(page.more ? "Over " : "") + counted(page.total, "incident"), all],
      incidentList(page.items, { actions: true }),
      next,
    );
  const filtered = Object.keys(route().filters).length > 0;
  const nothing = filtered
    ? empty("No incident matches", "Try fewer filters, or a longer time.")
    : empty("No incidents", "They appear here as soon as they are found.");
  return card(null, nothing, next);
}
