import { get } from "../api.js";
import { siteMap } from "../charts/map.js";
import { timelineChart } from "../charts/timeline.js";
import { html, region } from "../dom.js";
import { fullMoment, number } from "../format.js";
import { incidentList } from "../incident-parts.js";
import { card, empty, heading, legend, select, SEVERITIES } from "../parts.js";
import { route, setFilters } from "../router.js";

const SPANS = [
  ["", "All the time stored"],
  ["1", "Last hour"],
  ["24", "Last day"],
  ["168", "Last week"],
];

export function overviewPage() {
  const body = region(
    () => Promise.all([get("overview", route().filters), get("map", { most: 19 })]),
    draw,
  );
  const span = select("Time shown", SPANS, route().filters.hours ?? "", (hours) =>
    setFilters({ hours }),
  );
  return {
    element: html("div.stack", heading("Overview", span), body.element),
    refresh: body.refresh,
  };
}

function draw([overview, map]) {
  const { health, timeline, urgent } = overview;
  const all = html("a", { href: "#/incidents" }, "All incidents");
  const calm = overview.incidents
    ? "Every incident is acknowledged or labelled normal."
    : "No incident is stored.";
  return [
    health.warnings.map((warning) => html("p.notice.warn", warning)),
    tiles(overview),
    timeline ? timelineCard(timeline) : card(null, gettingStarted()),
    timeline &&
      html(
        "div.columns",
        card(
          ["Needs attention", all],
          urgent.length ? incidentList(urgent) : empty("Nothing is waiting", calm),
        ),
        map.nodes.length > 0 && card("Where the trouble is", siteMap(map, 300)),
      ),
  ];
}

function tile({ title, value, note, tone = "", href }) {
  return html(
    `${href ? "a" : "div"}.card.tile.${tone}`,
    { href },
    html("h3", title),
    html("strong", value),
    html("small", note),
  );
}

function tiles({ health, waiting, ongoing, incidents, devices, learned }) {
  const present = SEVERITIES.filter((severity) => waiting[severity]);
  return html(
    "div.tiles",
    tile({ title: "Sensor", value: health.state, note: health.detail, tone: health.tone }),
    tile({
      title: "Waiting for you",
      value: number(waiting.high + waiting.medium + waiting.low),
      note:
        present.map((severity) => `${number(waiting[severity])} ${severity}`).join(" · ") ||
        "nothing",
      tone: present[0],
      href: "#/incidents?show=waiting",
    }),
    tile({
      title: "Ongoing now",
      value: number(ongoing),
      note: `of ${number(incidents)} stored`,
      href: "#/incidents?show=ongoing",
    }),
    tile({
      title: "Devices",
      value: number(devices),
      note: `${number(learned)} with a learned range`,
      href: "#/devices",
    }),
  );
}

function timelineCard(timeline) {
  const traffic = timeline.unit ? [["good", `${timeline.unit} a minute`]] : [];
  const key = legend([...traffic, ...SEVERITIES.map((severity) => [severity, severity])]);
  const title = html(
    "span",
    timeline.unit ? "Traffic and incidents " : "Incidents ",
    html("small", `to ${fullMoment(timeline.end)}`),
  );
  return card([title, key], timelineChart(timeline));
}

function gettingStarted() {
  const [watch, scan] = ["watch eth0", "scan FILE"].map((words) =>
    html("code", `flowwarden ${words} --state DIR`),
  );
  return empty(
    "No traffic yet",
    "Run ",
    watch,
    " or ",
    scan,
    " on this folder. This page fills by itself.",
  );
}
