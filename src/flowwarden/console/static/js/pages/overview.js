import { get } from "../api.js";
import { siteMap } from "../charts/map.js";
import { timelineChart } from "../charts/timeline.js";
import { html, region } from "../dom.js";
import { counted, fullMoment, number } from "../format.js";
import { card, empty, heading, legend, SEVERITIES, mapTitle } from "../parts.js";
import { link, scope } from "../router.js";
import { loadSites, siteCards } from "../sites.js";
import { blockCard, needsSomeone } from "./blocks.js";
import { groupList, storyCard } from "./triage.js";

const STORIES_SHOWN = 2;

export function overviewPage() {
  const body = region(
    () =>
      Promise.all([
        get("overview", scope()),
        get("map", { ...scope(), most: 19 }),
        get("blocks"),
        loadSites(),
      ]),
    draw,
  );
  return { element: html("div.stack", heading("Overview"), body.element), refresh: body.refresh };
}

function draw([overview, map, blocks, hub]) {
  const { health, timeline, groups, stories } = overview;
  const rest = overview.groups_total - groups.length;
  const all = html("a", { href: link("triage") }, rest ? `${counted(rest, "more group")} in Triage` : "Triage");
  const calm = overview.incidents
    ? "Every incident is acknowledged or labelled normal."
    : "No incident is stored for the time shown.";
  return [
    health.warnings.map((warning) => html("p.notice.warn", warning)),
    tiles(overview),
    blockCard("Blocks that need you", blocks.items.filter(needsSomeone)),
    siteCards(hub),
    timeline ? timelineCard(timeline) : card(null, gettingStarted()),
    timeline &&
      html(
        "div.columns",
        card(
          ["Needs attention", all],
          groups.length ? groupList(groups) : empty("Nothing is waiting", calm),
        ),
        html(
          "div.stack",
          stories.slice(0, STORIES_SHOWN).map((story) => storyCard(story)),
          stories.length > STORIES_SHOWN &&
            html("a", { href: link("triage") }, `All ${number(stories.length)} stories`),
          map.nodes.length > 0 && card(mapTitle(map.site), siteMap(map, 300)),
        ),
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
      href: link("incidents", { show: "waiting" }),
    }),
    tile({
      title: "Ongoing now",
      value: number(ongoing),
      note: `of ${number(incidents)} stored`,
      href: link("incidents", { show: "ongoing" }),
    }),
    tile({
      title: "Devices",
      value: number(devices),
      note: `${number(learned)} of them learned`,
      href: link("devices"),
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
  if (scope().since || scope().until)
    return empty("Nothing is stored for this time", "Zoom out, or show all the time stored.");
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
