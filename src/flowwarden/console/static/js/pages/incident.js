import { download, get } from "../api.js";
import { html, region } from "../dom.js";
import { between, bytes, counted, fullMoment, number } from "../format.js";
import {
  acknowledge,
  hasDirection,
  kindOf,
  nameOf,
  reasonList,
  stateBadges,
  who,
} from "../incident-parts.js";
import { notesCard } from "../notes.js";
import {
  action,
  button,
  card,
  deviceLink,
  facts,
  severityBadge,
  table,
  time,
  toast,
} from "../parts.js";
import { lastAddress } from "../router.js";
import { askForPackets, loadSitesOf, siteCards } from "../sites.js";
import { answerPanel, termList, undo } from "../teaching.js";
import { blockCard } from "./blocks.js";
import { storyCard } from "./triage.js";

const SENSORS_PLOTTED = 3;
const PROTOCOLS = { 1: "ICMP", 6: "TCP", 17: "UDP", 58: "ICMPv6", 255: "ARP" };

export function incidentPage(id) {
  const path = `incidents/${encodeURIComponent(id)}`;
  const [answers, notes] = [answerPanel(), notesCard(path)];
  const load = () => Promise.all([get(path), get("blocks", { incident: id }), loadSitesOf(id)]);
  const draw = ([detail, blocks, hub]) => {
    const { incident, advice, picture, stories } = detail;
    const steps = html(
      "ol.steps",
      advice.map((step) => html("li", step)),
    );
    return [
      header(detail),
      blockCard("Blocks", blocks.items),
      siteCards(hub),
      html(
        "div.columns",
        html(
          "div.stack",
          card(
            "Why",
            reasonList(incident, incident.kind === "sensor-anomaly" ? SENSORS_PLOTTED : 1, picture),
          ),
          stories.map((story) => storyCard(story, id)),
          card("What to check next", steps),
          card("Evidence", packets(detail), askForPackets(detail), wireshark(incident)),
        ),
        html(
          "div.stack",
          card("Who", parties(incident), times(incident)),
          verdict(detail, answers),
          notes(detail.notes),
        ),
      ),
      incident.flows.length > 0 && card("Sample flows", flows(incident.flows)),
    ];
  };
  return { ...region(load, draw), follows: [] };
}

function header({ incident, acknowledgement }) {
  const toggle = action(
    acknowledgement ? "Take back" : "Acknowledge",
    incident.id,
    () => acknowledge([incident.id], !acknowledgement),
    "",
  );
  const report = button("Report", () =>
    download("report", { incident: incident.id }, `incident-${incident.id}.html`),
  );
  const by =
    acknowledgement &&
    html("small", `Acknowledged by ${acknowledgement.author}, `, time(acknowledgement.time));
  return html(
    "div.stack.tight",
    html("a", { href: lastAddress("incidents") }, "← Incidents"),
    html(
      "div.row.apart",
      html(
        "div.row",
        severityBadge(incident.severity),
        html("h1", kindOf(incident)),
        html("span.lead.faint", who(incident)),
        stateBadges(incident),
      ),
      html("div.row", by, report, toggle),
    ),
    html("p.lead", incident.summary),
  );
}

function parties(incident) {
  const side = (addresses, count) => {
    const item = (address) =>
      html(
        "li",
        deviceLink({
          address,
          name: nameOf(address, incident.names),
          site: incident.site,
          at: incident.start,
        }),
        nameOf(address, incident.names) && html("small", address),
      );
    return (
      count > 0 &&
      html(
        "ul",
        addresses.map(item),
        count > addresses.length && html("li.faint", `and ${number(count - addresses.length)} more`),
      )
    );
  };
  const [sources, targets] = [
    side(incident.sources, incident.source_count),
    hasDirection(incident) && side(incident.targets, incident.target_count),
  ];
  if (!sources || !targets) return html("div.parties.alone", sources, targets);
  return html("div.parties", sources, html(`span.arrow.${incident.severity}`, "→"), targets);
}

function times({ start, end, detected_at, status, id, site }) {
  return facts({
    Site: site,
    Began: fullMoment(start),
    Detected: start === detected_at ? "at once" : `after ${between(start, detected_at)}`,
    [status === "open" ? "So far" : "Lasted"]: between(start, end),
    Id: html("code", id),
  });
}

function verdict({ incident, label, kinds, offer }, answers) {
  const outgrown =
    label &&
    html("p.notice.warn", "It was labelled normal, but has since gone beyond what that covers.");
  if (!incident.label)
    return card("Is this normal?", outgrown, answers.ask([offer], kinds));
  const said = html(
    "p.grow",
    "Labelled ",
    html("strong", label.kind),
    ` by ${label.author}, `,
    time(label.created),
    ".",
  );
  const until = label.expires ? ` until ${fullMoment(label.expires)}` : "";
  const excused = label.expired
    ? "It has expired."
    : `This raises no alert${until}:`;
  const named = incident.features.length
    ? "Incidents like this one get this name, on any device."
    : "";
  const effect = label.kind === "normal" ? excused : named;
  return card(
    "Label",
    html(
      "div.row.apart",
      said,
      action("Undo", label.answer, () => undo(label.answer)),
    ),
    html("small", effect),
    !label.expired && label.terms.length > 0 && termList(label.terms),
  );
}

function packets({ incident, packets: kept }) {
  if (typeof kept === "string") return html("p.faint", kept);
  const save = () =>
    download(`incidents/${encodeURIComponent(incident.id)}/packets`, {}, `${incident.id}.pcapng`);
  const remarks = [
    kept.is_whole ? "Whole packets: they may hold passwords." : "Headers only.",
    kept.is_sampled && "Sampled where there were too many.",
    incident.status === "open" && "More are added while it lasts.",
  ];
  const span = `${between(kept.first, kept.last)} from ${fullMoment(kept.first)}`;
  return html(
    "div.row.apart",
    html(
      "div.grow",
      html("p", `${counted(kept.count, "packet")} (${bytes(kept.bytes)}), over ${span}.`),
      html("small", remarks.filter(Boolean).join(" ")),
    ),
    button("Download pcapng", save),
  );
}

function wireshark({ filter }) {
  if (!filter) return null;
  const code = html("code", filter);
  const copy = async () => {
    getSelection().selectAllChildren(code);
    await navigator.clipboard?.writeText(filter); // absent on plain HTTP beyond this machine
    toast(
      navigator.clipboard
        ? "The filter is copied."
        : "The filter is selected: copy it with the keyboard.",
    );
  };
  return html(
    "div.stack.tight",
    html("h3", "Wireshark filter"),
    html("div.copy", code, button("Copy", copy, "small")),
  );
}

function flows(samples) {
  const end = (address, port) =>
    html("code", port ? `${address.includes(":") ? `[${address}]` : address}:${port}` : address);
  return table(
    [
      ["Start", (flow) => time(flow.start)],
      ["Client", (flow) => end(flow.src_ip, flow.src_port)],
      ["Server", (flow) => end(flow.dst_ip, flow.dst_port)],
      ["Protocol", (flow) => PROTOCOLS[flow.protocol] ?? flow.protocol],
      ["Community ID", (flow) => html("code", flow.community_id)],
    ],
    samples,
  );
}
