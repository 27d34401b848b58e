// What waits, by cause: stories, groups of alike incidents, and acknowledgements to undo.

import { get, post } from "../api.js";
import { html, region } from "../dom.js";
import { counted, number } from "../format.js";
import { incidentSummary, kindOf } from "../incident-parts.js";
import {
  action,
  button,
  card,
  deviceLink,
  empty,
  heading,
  pager,
  severityBadge,
  siteBadge,
  time,
  toast,
} from "../parts.js";
import { link, reload, route, scope, setFilters } from "../router.js";

export function triagePage() {
  const groups = region(() => get("triage", route().filters), draw);
  const done = region(
    () => get("acknowledgements", { ...scope(), offset: route().filters.done }),
    drawAcknowledged,
  );
  return {
    element: html("div.stack", heading("Triage"), groups.element, done.element),
    refresh: () => Promise.all([groups.refresh(), done.refresh()]),
  };
}

function draw(page) {
  return [
    page.stories.map((story) => storyCard(story)),
    page.total > 0
      ? card(
          [counted(page.total, "group"), html("small", "Rare ones first, and low ones last")],
          groupList(page.items),
          pager(page, (offset) => setFilters({ offset })),
        )
      : card(null, empty("Nothing is waiting", "New incidents appear here, alike ones together.")),
  ];
}

async function takeBack(id) {
  const { changed } = await post(`acknowledgements/${id}/undo`);
  toast(`${counted(changed, "incident")} no longer acknowledged.`);
  reload();
}

async function acknowledgeGroup({ key, newest }) {
  const { changed, id } = await post("triage/acknowledge", { key, newest }, scope());
  toast(`${counted(changed, "incident")} acknowledged.`, button("Undo", () => takeBack(id), "small"));
  reload();
}

function groupItem(group) {
  const { key, count, incident } = group;
  const all = link("incidents", { show: "waiting", group: key });
  const text = count > 1 ? `Acknowledge all ${number(count)}` : "Acknowledge";
  return html(
    "li.incident",
    severityBadge(incident.severity),
    html(
      "div.about",
      incidentSummary(incident, siteBadge(incident.site)),
      count > 1 &&
        html("a", { href: all }, `and ${number(count - 1)} alike, since `, time(group.start)),
    ),
    html("div.row.when", time(incident.start), action(text, key, () => acknowledgeGroup(group))),
  );
}

export const groupList = (groups) => html("ul.list", groups.map(groupItem));

/** `current` is the id of the incident whose page this is on. */
export function storyCard({ address, site, text, steps, left_out: leftOut }, current) {
  const step = (incident) =>
    html(
      `li.${incident.severity}`,
      html(
        "div.row",
        time(incident.start),
        severityBadge(incident.severity),
        incident.id === current && html("small", "this incident"),
      ),
      incidentSummary(incident),
    );
  return card(
    [html("span", "The story of ", deviceLink({ address, site, at: steps[0].start })), siteBadge(site)],
    html("p", text),
    html("ol.story", steps.map(step)),
    leftOut > 0 && html("small", `At least ${number(leftOut)} more are on the device's page.`),
  );
}

function drawAcknowledged(page) {
  const item = ({ id, time: when, count, incident }) =>
    html(
      "li.row.apart",
      html(
        "div.grow",
        html("strong", count > 1 ? `${counted(count, "incident")}, such as ${kindOf(incident)}` : kindOf(incident)),
        html("small", ` by ${incident.acknowledged_by}, `, time(when)),
        html("p.faint", incident.summary),
      ),
      action("Undo", id, () => takeBack(id)),
    );
  const turn = (done) => setFilters({ done, offset: route().filters.offset });
  return (
    (page.items.length > 0 || page.offset > 0) &&
    card("Acknowledged", html("ul.list", page.items.map(item)), pager(page, turn))
  );
}
