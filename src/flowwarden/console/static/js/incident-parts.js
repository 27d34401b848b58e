// An incident in a list, and its evidence.

import { post } from "./api.js";
import { incidentPicture } from "./charts/lanes.js";
import { rangeChart } from "./charts/range.js";
import { html } from "./dom.js";
import { counted, number } from "./format.js";
import {
  action,
  badge,
  button,
  incidentAddress,
  severityBadge,
  siteBadge,
  time,
  toast,
} from "./parts.js";
import { reload } from "./router.js";

const EVIDENCE = {
  range: "Out of range",
  novelty: "Never seen",
  kind: "Known attack",
  fact: "Observed",
  signature: "Signature",
};

export async function acknowledge(incidents, acknowledged = true) {
  await post("acknowledgements", { incidents, acknowledged });
  const undo = button("Undo", () => acknowledge(incidents, false), "small");
  toast(acknowledged ? ["Acknowledged.", undo] : "No longer acknowledged.");
  reload();
}

/** The analyst's name for an attack, else the detector's. */
export const kindOf = ({ kind, label }) => (label && label !== "normal" ? label : kind);

export function stateBadges({ status, label, acknowledged, critical, notes }) {
  return [
    critical && badge("bad", "critical device"),
    status === "open" && badge("bad", "ongoing"),
    label && badge("good", label === "normal" ? "normal" : "labelled"),
    acknowledged && badge("idle", "acknowledged"),
    notes > 0 && badge("idle", counted(notes, "note")),
  ];
}

export const nameOf = (address, names) => names.find((each) => each.address === address)?.name;

function party(addresses, count, names) {
  if (!addresses.length) return null;
  return (
    (nameOf(addresses[0], names) || addresses[0]) + (count > 1 ? ` +${number(count - 1)}` : "")
  );
}

/** False for sensors in a table, which are listed on both sides. */
export const hasDirection = ({ sources, targets }) => String(sources) !== String(targets);

export function who(incident) {
  const { sources, source_count, targets, target_count, names } = incident;
  const target = hasDirection(incident) && party(targets, target_count, names);
  return [party(sources, source_count, names), target].filter(Boolean).join(" → ");
}

export function incidentList(incidents, { actions = false } = {}) {
  return html(
    "ul.list",
    incidents.map((incident) => incidentItem(incident, actions)),
  );
}

export function incidentSummary(incident, beside) {
  return html(
    "a.summary",
    { href: incidentAddress(incident.id) },
    html(
      "div.row",
      html("strong", kindOf(incident)),
      html("span", who(incident)),
      beside,
      stateBadges(incident),
    ),
    html("p.faint", incident.reasons[0]?.text ?? incident.summary),
  );
}

function incidentItem(incident, actions) {
  const { id, site } = incident;
  const settled = incident.acknowledged || incident.label === "normal";
  return html(
    settled ? "li.incident.settled" : "li.incident",
    severityBadge(incident.severity),
    incidentSummary(incident, siteBadge(site)),
    html(
      "div.row.when",
      time(incident.start),
      actions && !settled && action("Acknowledge", id, () => acknowledge([id])),
    ),
  );
}

export function reasonList(incident, plots, picture) {
  const { reasons, severity } = incident;
  const plotted = reasons
    .filter(
      ({ series, evidence }) => series.length > 1 || evidence === "range" || evidence === "novelty",
    )
    .slice(0, plots);
  const item = (reason) =>
    html(
      "li.stack.tight",
      html(
        "div.row.apart",
        html("p.grow", reason.text),
        badge("idle", EVIDENCE[reason.evidence] ?? reason.evidence),
      ),
      plotted.includes(reason) && rangeChart(reason, severity),
    );
  return html("ul.list", reasons.map(item), picture && html("li", incidentPicture(picture, incident)));
}
