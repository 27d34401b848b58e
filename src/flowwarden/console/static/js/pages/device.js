import { get, query } from "../api.js";
import { timelineChart } from "../charts/timeline.js";
import { html, region } from "../dom.js";
import { bytes, fullMoment, number } from "../format.js";
import { incidentList } from "../incident-parts.js";
import { card, chips, deviceLink, empty, facts, table } from "../parts.js";
import { labelTable } from "./labels.js";

const peak = (role) => (usual) =>
  usual[role] !== null && (usual.unit === "bytes" ? bytes : number)(usual[role]);
const USUAL = [
  ["The most in a minute", (usual) => usual.text],
  ["As client", peak("client"), "right"],
  ["As server", peak("server"), "right"],
];
const PEERS = [
  ["Peer", (peer) => deviceLink(peer.address, peer.name)],
  ["It is", (peer) => (peer.role === "client" ? "a server" : "a client")],
  ["Port", (peer) => peer.port || "", "right"],
];

export const devicePage = (address) => region(() => get("device", { address }), draw);

function draw(device) {
  const { address, name, usual, peers, history, labels, timeline } = device;
  const all =
    history.length > 0 &&
    html("a", { href: `#/incidents${query({ device: address })}` }, "All its incidents");
  const unlearned = empty(
    "Nothing is learned yet",
    "Until then it borrows the range of the site, or the built-in one.",
  );
  return [
    html(
      "div.stack.tight",
      html("a", { href: "#/devices" }, "← Devices"),
      html("div.row", html("h1", name || address), name && html("span.lead.faint", address)),
    ),
    timeline?.unit &&
      card(["Traffic", html("small", `${timeline.unit} a minute`)], timelineChart(timeline)),
    html(
      "div.columns",
      html(
        "div.stack",
        card(
          ["History", all],
          history.length
            ? incidentList(history)
            : empty("No incidents", "None that is stored names this device."),
        ),
        card("What is normal for it", usual.length ? table(USUAL, usual) : unlearned),
      ),
      html(
        "div.stack",
        card("Identity", identity(device)),
        peers.length > 0 && card("Peers", table(PEERS, peers)),
      ),
    ),
    labels.length > 0 && card("What you taught about it", labelTable(labels)),
  ];
}

function identity(device) {
  const listed = (texts) => texts.length > 0 && chips(texts);
  return facts({
    Address: html("code", device.address),
    "First seen": device.first_seen && fullMoment(device.first_seen),
    "Last seen": device.last_seen && fullMoment(device.last_seen),
    "Client ids": listed(device.client_ids),
    Publishes: listed(device.topics),
  });
}
