import { get } from "../api.js";
import { timelineChart } from "../charts/timeline.js";
import { html, region } from "../dom.js";
import { bytes, fullMoment, number } from "../format.js";
import { incidentSummary } from "../incident-parts.js";
import {
  badge,
  card,
  chips,
  deviceLink,
  empty,
  facts,
  severityBadge,
  siteBadge,
  table,
  time,
} from "../parts.js";
import { lastAddress, link, route, scope } from "../router.js";
import { labelList } from "./labels.js";

const peak = (role) => (usual) =>
  usual[role] !== null && (usual.unit === "bytes" ? bytes : number)(usual[role]);
const USUAL = [
  ["The most in a minute", (usual) => usual.text],
  ["As client", peak("client"), "right"],
  ["As server", peak("server"), "right"],
];

export function devicePage(address) {
  const load = () => {
    const { of: site = scope().site, id, at } = route().filters;
    return get("device", { ...scope(), site, address, id, at });
  };
  return { ...region(load, draw), follows: ["time"] };
}

function draw(detail) {
  const { address, device, usual, labels, timeline } = detail;
  const unlearned = empty(
    "Nothing is learned yet",
    "Until then it borrows the range of the site, or the built-in one.",
  );
  return [
    html(
      "div.stack.tight",
      html("a", { href: lastAddress("devices") }, "← Devices"),
      html(
        "div.row",
        html("h1", device?.name || address),
        device?.name && html("span.lead.faint", address),
        detail.site && siteBadge(detail.site),
      ),
    ),
    timeline?.unit &&
      card(["Traffic", html("small", `${timeline.unit} a minute`)], timelineChart(timeline)),
    html(
      "div.columns",
      story(detail),
      card("Identity", device ? identity(device) : html("p.faint", NO_DEVICE)),
    ),
    device && doings(detail),
    device && card("What is normal for it", usual.length ? table(USUAL, usual) : unlearned),
    labels.length > 0 && card("What you taught about it", labelList(labels)),
  ];
}

const NO_DEVICE =
  "This is not a device of the site: it is a sensor, or an address that is outside the site or may be forged.";

function story({ story: steps, story_is_cut: isCut, device, address, site }) {
  const step = ({ time: when, text, role, incident }) =>
    html(
      `li.${incident?.severity ?? "idle"}`,
      html(
        "div.row",
        time(when),
        incident && [severityBadge(incident.severity), html("small", `as its ${role}`)],
      ),
      incident ? incidentSummary(incident) : html("p", text),
    );
  const hasIncidents = steps.some((each) => each.incident);
  const filters = { device: (device?.addresses ?? [address]).join(), site: site || scope().site };
  return card(
    ["Story", hasIncidents && html("a", { href: link("incidents", filters) }, "All its incidents")],
    isCut && html("small", "Only the latest steps are shown. Zoom in for earlier ones."),
    html("ol.story", steps.map(step)),
    !hasIncidents && html("p.faint", "No stored incident names it in the time shown."),
  );
}

function identity(device) {
  const listed = (texts) => texts.length > 0 && chips(texts);
  return facts({
    [device.addresses.length > 1 ? "Addresses" : "Address"]: chips(device.addresses),
    MAC: device.mac && html("code", device.mac),
    Vendor: device.vendor,
    Model: device.model,
    Firmware: device.firmware,
    "Serial number": device.serial,
    VLAN: device.vlan,
    "Likely role": device.role,
    Offers: listed(device.offers),
    Uses: listed(device.uses),
    Protocols: listed(device.protocols),
    "First seen": device.first_seen && fullMoment(device.first_seen),
    "Last seen": device.last_seen && fullMoment(device.last_seen),
  });
}

/** What was seen, and what a model knows. Only beside a model can something be new. */
function doings({ device, site, conversations, operations, habits, totals }) {
  const state = ({ learned, first_seen: seen }) =>
    learned
      ? badge(seen ? "good" : "idle", seen ? "learned" : "learned, not seen")
      : device.known && badge("warn", "new");
  const firstSeen = ["First seen", (row) => row.first_seen && time(row.first_seen), "wide-only"];
  const lastSeen = ["Last seen", (row) => row.last_seen && time(row.last_seen), "wide-only"];
  const list = (title, rows, total, columns) =>
    rows.length > 0 &&
    card(
      [
        title,
        html("small", total > rows.length && `The newest ${rows.length} of ${number(total)}`),
      ],
      table([...columns, ["", state, "right"]], rows),
    );
  const peer = ({ is_device: isDevice, peer: address, peer_name: name, first_seen: at }) =>
    isDevice ? deviceLink({ address, name, site, at }) : address;
  const way = (row) => html("span.faint", row.direction === "out" ? "to\u00a0" : "from\u00a0");
  return [
    list("Conversations", conversations, totals.conversations, [
      ["Peer", (row) => [way(row), peer(row)]],
      ["Service", (row) => [row.service, !row.answered && html("small", " unanswered")]],
      ["Port", (row) => row.port || "", "wide-only"],
      firstSeen,
      lastSeen,
    ]),
    list("Commands", operations, totals.operations, [
      ["Peer", (row) => [way(row), row.peer]],
      [
        "Request",
        (row) => [html("div", `${row.protocol}: ${row.operation}`), html("small", row.object)],
      ],
      ["Effect", (row) => row.effect, "wide-only"],
      firstSeen,
      lastSeen,
    ]),
    // A name in steady use is not noted again, so when it was last seen is not known.
    list("Topics and names", habits, totals.habits, [
      ["Sort", (row) => row.sort.replaceAll("_", " ")],
      ["Name", (row) => html("span.chip", row.name)],
      firstSeen,
    ]),
  ];
}
