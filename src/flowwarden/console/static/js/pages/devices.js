import { get } from "../api.js";
import { siteMap } from "../charts/map.js";
import { html, region } from "../dom.js";
import { counted, number } from "../format.js";
import {
  card,
  deviceLink,
  empty,
  heading,
  pager,
  searchBox,
  severityBadge,
  table,
  time,
} from "../parts.js";
import { route, setFilters } from "../router.js";

const COLUMNS = [
  ["Device", (device) => deviceLink(device.address, device.name)],
  ["Address", (device) => html("code", device.address), "wide-only"],
  [
    "Range",
    (device) => html("span.faint", device.known ? "its own" : device.last_seen && "borrowed"),
    "wide-only",
  ],
  ["Last seen", (device) => device.last_seen && time(device.last_seen), "wide-only"],
  ["Waiting", (device) => (device.waiting ? number(device.waiting) : ""), "right"],
  ["Worst", (device) => (device.severity ? severityBadge(device.severity) : ""), "right"],
];

export function devicesPage() {
  const map = region(
    () => get("map"),
    (site) =>
      site.nodes.length > 0 && card("Map", siteMap(site, Math.max(220, site.nodes.length * 14))),
  );
  const list = region(() => get("devices", route().filters), draw);
  const search = searchBox("Search names and addresses", route().filters.search, (text) =>
    setFilters({ search: text }),
  );
  const refresh = () => {
    map.element.hidden = Boolean(route().filters.search);
    return Promise.all([map.refresh(), list.refresh()]);
  };
  return {
    element: html(
      "div.stack",
      heading("Devices"),
      html("div.row", search),
      map.element,
      list.element,
    ),
    refresh,
  };
}

function draw(page) {
  const note =
    page.marked &&
    html("small", `Only the ${number(page.marked)} most urgent incidents are counted here`);
  if (page.total)
    return card(
      [counted(page.total, "device"), note],
      table(COLUMNS, page.items),
      pager(page, (offset) => setFilters({ offset })),
    );
  if (route().filters.search)
    return card(null, empty("No device matches", "Try a part of its name or address."));
  return card(null, empty("No devices", "A device appears here once its traffic has been seen."));
}
