import { get } from "../api.js";
import { timelineChart } from "../charts/timeline.js";
import { html, region } from "../dom.js";
import { bytes, counted, fullMoment, number } from "../format.js";
import { incidentSummary } from "../incident-parts.js";
import {
  badge,
  card,
  chips,
  deviceLink,
  empty,
  facts,
  severityBadge,
  table,
  time,
} from "../parts.js";
import { lastAddress, link, route, scope } from "../router.js";
import { labelList } from "./labels.js";

const MAX_SERVICES = 50; // that the API lists
const peak = (role) => (usual) =>
  usual[role] !== null && (usual.unit === "bytes" ? bytes : number)(usual[role]);
const USUAL = [
  ["The most in a minute", (usual) => usual.text],
  ["It did", peak("client"), "right"],
  ["Done to it", peak("server"), "right"],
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
    "Its usual counts are not learned yet",
    "Until then it is compared with the site's other devices, or with built-in limits.",
  );
  return [
    html(
      "div.stack.tight",
      html("a", { href: lastAddress("devices") }, "← Devices"),
      html(
        "div.row",
        html("h1", device?.name || address),
        device?.name && html("span.lead.faint", address),
        detail.site && badge("idle", `at ${detail.site}`),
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
  const listed = (texts) =>
    texts.length > 0 && [chips(texts), texts.length >= MAX_SERVICES && html("small", "Only the most used are shown.")];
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

/** The addresses or topics that a row stands for, unless it is just the one that it names. */
function members({ members: listed, member_count: count }, title, unit) {
  const [only] = listed;
  if (!count || (count === 1 && !only.name && only.text === title))
    return null;
  const line = ({ text, name, count: amount, bytes: size }) =>
    html("li", html("code", text), name && ` ${name}`, count > 1 && `: ${counted(amount, unit)}, ${bytes(size)}`);
  const rest = count - listed.length;
  return html("ul.members", listed.map(line), rest > 0 && html("li", `and ${number(rest)} more, which the totals include`));
}

/** What was seen, and what a model knows. Only beside a model can something be new. */
function doings(detail) {
  const { device, site, conversations, operations, habits, totals, unlisted_packets: unlisted } = detail;
  const state = ({ learned, first_seen: seen }) =>
    learned
      ? badge(seen ? "good" : "idle", seen ? "learned" : "learned, not seen")
      : learned === false && device.known && badge("warn", "new");
  const seen = [
    "First and last seen",
    (row) => [row.first_seen, row.last_seen].map((when) => when && html("div", time(when))),
    "wide-only",
  ];
  const amount = (unit) => [
    "Amount",
    (row) => row.count !== null && [html("div.together", counted(row.count, unit)), html("small", bytes(row.bytes))],
    "right",
  ];
  const full = (most) =>
    html(
      "p.notice.warn",
      `This list is full: ${detail.is_from_site ? "the hub" : "the store"} keeps ${number(most)} entries of it, so its counts may be too low.`,
      detail.is_from_site && " The site's own console has more.",
    );
  const list = (title, rows, name, columns, ...notes) =>
    rows.length > 0 &&
    card(
      [title, html("small", totals[name] > rows.length && `${rows.length} of ${number(totals[name])} are shown`)],
      name in detail.full_at && full(detail.full_at[name]),
      table([...columns, seen, ["", state, "right"]], rows, "stacked"),
      html("small", notes),
    );
  const peer = ({ is_device: isDevice, peer: address, peer_name: name, first_seen: at }) =>
    isDevice ? [deviceLink({ address, name, site, at }), name && html("small", ` ${address}`)] : address;
  const way = (row) => html("span.faint", row.direction === "out" ? "to\u00a0" : "from\u00a0");
  const allTime = "Amounts are of all the time stored.";
  return [
    list(
      "Conversations",
      conversations,
      "conversations",
      [
        ["Peer", (row) => [way(row), peer(row), members(row, row.peer, "packet")]],
        ["Service", (row) => [row.service, !row.answered && html("small", " unanswered")]],
        ["Port", (row) => row.port || "", "wide-only"],
        amount("packet"),
      ],
      `${allTime} Packets and IP bytes are counted both ways.`,
      unlisted > 0 && ` Not listed: ${counted(unlisted, "packet")} that are not IP, such as ARP, or of conversations that were not kept.`,
    ),
    list("Commands", operations, "operations", [
      ["Peer", (row) => [way(row), row.peer]],
      [
        "Request",
        (row) => [html("div", `${row.protocol}: ${row.operation}`), html("small", row.object)],
      ],
      ["Effect", (row) => row.effect, "wide-only"],
    ]),
    list(
      "Topics and names",
      // A name in steady use is not noted again, so only a topic's last use is known.
      habits.map((row) => (row.count === null ? { ...row, last_seen: null } : row)),
      "habits",
      [
        ["Sort", (row) => row.sort.replaceAll("_", " ")],
        ["Name", (row) => [html("span.chip", row.name), members(row, row.name, "message")]],
        amount("message"),
      ],
      `${allTime} Bytes are those of the messages' bodies.`,
    ),
  ];
}
