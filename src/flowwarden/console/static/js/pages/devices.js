import { download, get } from "../api.js";
import { siteMap } from "../charts/map.js";
import { html, region } from "../dom.js";
import { counted, number } from "../format.js";
import {
  button,
  card,
  deviceLink,
  empty,
  heading,
  mapTitle,
  pager,
  searchBox,
  severityBadge,
  siteName,
  table,
  time,
} from "../parts.js";
import { route, scope, setFilters } from "../router.js";

const SERVICES_SHOWN = 4;
const twoLines = (first, second) => [html("div", first), html("small", second)];
const stated = ({ model, firmware }) => [model, firmware && `firmware ${firmware}`].filter(Boolean).join(", ");

function services(verb, names) {
  const rest = names.length > SERVICES_SHOWN ? ` +${names.length - SERVICES_SHOWN}` : "";
  return names.length > 0 && `${verb} ${names.slice(0, SERVICES_SHOWN).join(", ")}${rest}`;
}

const WAITING = [
  "Waiting",
  ({ by_severity: counts }) =>
    Object.entries(counts).map(([severity, count]) =>
      html("div.together", number(count), " ", severityBadge(severity)),
    ),
  "right",
];
const SITE = ["Site", (each) => siteName(each.site)];
const DEVICES = [
  [
    "Device",
    (device) =>
      twoLines(
        deviceLink(device),
        device.addresses
          .filter((address) => device.name || address !== device.address)
          .slice(0, 2)
          .join(" "),
      ),
  ],
  ["Likely role", (device) => twoLines(device.role, stated(device))],
  ["Hardware", (device) => twoLines(device.vendor, html("code", device.mac)), "wide-only"],
  [
    "Services",
    ({ offers, uses }) => twoLines(services("offers", offers), services("uses", uses)),
    "wide-only",
  ],
  [
    "Last and first seen",
    (device) => device.last_seen && twoLines(time(device.last_seen), time(device.first_seen)),
    "wide-only",
  ],
  WAITING,
];
const OTHERS = [
  ["Address or sensor", (other) => deviceLink(other)],
  ["Named as", (other) => other.role],
  WAITING,
];

export function devicesPage() {
  const map = region(
    () => get("map", scope()),
    (site) =>
      site.nodes.length > 1 &&
      card(
        mapTitle(site.site),
        siteMap(site, Math.max(220, site.nodes.length * 14)),
      ),
  );
  const list = region(() => get("devices", route().filters), draw);
  const search = searchBox("Search names, addresses, vendors and models", route().filters.search, (text) =>
    setFilters({ search: text }),
  );
  const save = (what) => download(`export/${what}`, route().filters, `${what}.csv`);
  const refresh = () => {
    map.element.hidden = Boolean(route().filters.search);
    return Promise.all([map.refresh(), list.refresh()]);
  };
  const top = heading(
    "Devices",
    button("Export CSV", () => save("devices")),
    button("Export conversations", () => save("conversations")),
  );
  return {
    element: html("div.stack", top, html("div.row", search), map.element, list.element),
    refresh,
  };
}

function draw(page) {
  const { items, others, others_total: otherCount, marked } = page;
  const hasSites = new Set([...items, ...others].map((each) => each.site)).size > 1;
  const rows = ([first, ...rest], of) => table([first, ...(hasSites ? [SITE] : []), ...rest], of);
  const note =
    marked && html("small", `Only the ${number(marked)} most urgent incidents are counted`);
  const cut = otherCount > others.length ? `; the first ${others.length} are shown` : "";
  return [
    page.total > 0
      ? card(
          [counted(page.total, "device"), note],
          rows(DEVICES, items),
          pager(page, (offset) => setFilters({ offset })),
        )
      : card(null, nothing()),
    otherCount > 0 &&
      card(
        [
          `${number(otherCount)} more in waiting incidents`,
          html("small", `Outside or forged addresses, and sensors: not devices of the site${cut}`),
        ],
        rows(OTHERS, others),
      ),
  ];
}

function nothing() {
  return Object.keys(route().filters).length > 0
    ? empty("No device matches", "Try a part of its name or address, or a longer time.")
    : empty("No devices", "A device appears here once its traffic has been seen.");
}
