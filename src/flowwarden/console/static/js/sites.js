// What a hub adds to the pages: its sites' health and blocks, and sources that several have seen.

import { get, post } from "./api.js";
import { html } from "./dom.js";
import { counted, number } from "./format.js";
import {
  action,
  badge,
  card,
  incidentAddress,
  SEVERITIES,
  severityBadge,
  siteName,
  table,
  time,
  toast,
} from "./parts.js";
import { link, reload, scope } from "./router.js";

const SITES_IN_FULL = 8; // With more, those that are well get only a badge.
const SITES_NAMED = 6; // of one source
const PENDING = { approve: "approved", lift: "lifted" };

/** For the Overview. Each list is empty on a console with one site. */
export async function loadSites() {
  const paths = ["sites", "sites/sources", "sites/blocks"];
  const [sites, sources, blocks] = await Promise.all(paths.map((path) => get(path, scope())));
  return { sites, sources, blocks: blocks.filter(({ state }) => state === "waiting") };
}

/** For an incident's page. */
export async function loadSitesOf(incident) {
  const paths = ["sites/sources", "sites/blocks"];
  const [sources, blocks] = await Promise.all(paths.map((path) => get(path, { incident })));
  return { sources, blocks };
}

export const siteCards = ({ sites = [], sources = [], blocks = [] }) => [
  blocks.length > 0 && blocksCard(blocks),
  sites.length > 0 && scope().site === undefined && sitesCard(sites),
  sources.length > 0 && sourcesCard(sources),
];

const siteLink = (name, style = "") =>
  html(`a.${style}`, { href: link("", { site: name }) }, siteName(name));

function sitesCard(sites) {
  const isBrief = ({ health }) => sites.length > SITES_IN_FULL && health.tone === "good";
  const [brief, full] = [sites.filter(isBrief), sites.filter((site) => !isBrief(site))];
  const remarks = ({ health, decisions }) => [
    html("small", health.detail),
    decisions > 0 && html("p", `${counted(decisions, "decision")} not fetched yet.`),
    health.warnings.map((warning) => html("p", warning)),
  ];
  const counts = ({ waiting }) =>
    SEVERITIES.filter((each) => waiting[each]).map((each) => [
      badge(each, `${number(waiting[each])} ${each}`),
      " ",
    ]);
  const columns = [
    ["Site", ({ name }) => siteLink(name, "together")],
    ["Health", ({ health }) => badge(health.tone, health.state)],
    ["", remarks],
    ["Waiting", counts, "right.wide-only"],
  ];
  return card(
    "Sites",
    full.length > 0 && table(columns, full),
    brief.length > 0 &&
      html(
        "div.row",
        html("small", `${number(brief.length)} watching:`),
        brief.map(({ name }) => siteLink(name, "badge.good")),
      ),
  );
}

function sourcesCard(sources) {
  const incidents = ({ address, incidents }) =>
    html(
      "a.together",
      { href: link("incidents", { device: address, site: undefined }) },
      counted(incidents, "incident"),
    );
  const where = ({ sites }) => {
    const rest = sites.length - SITES_NAMED;
    const named = sites.slice(0, SITES_NAMED).map(siteName).join(", ");
    return rest > 0 ? `${named} and ${number(rest)} more` : named;
  };
  const columns = [
    ["Source", ({ address }) => html("strong.together", address)],
    ["Worst", ({ severity }) => severityBadge(severity), "wide-only"],
    ["Seen at", where],
    ["Last", ({ last }) => time(last), "wide-only"],
    ["", incidents, "right"],
  ];
  return card("Seen at several sites", table(columns, sources));
}

function blocksCard(blocks) {
  const item = (block) => {
    const { site, address, incident, summary, state, status, why, decided_by, pending } = block;
    const tone = { active: "bad", waiting: "warn" }[state] ?? "idle";
    const remarks = [decided_by && `by ${decided_by}`, why].filter(Boolean).join(": ");
    return html(
      "li.row.apart",
      html(
        "div.grow",
        html("div.row", html("strong", address), `at ${site}`, badge(tone, status)),
        incident ? html("a", { href: incidentAddress(incident) }, summary) : summary,
        html("p.faint", state === "active" && ["until ", time(block.expires), " "], remarks),
      ),
      pending ? html("small", `${PENDING[pending]} here; the site has yet to call`) : acts(block),
    );
  };
  return card("Blocks at the sites", html("ul.list", blocks.map(item)));
}

function acts({ site, id, state, address }) {
  const act = (text, decision) =>
    action(text, `${site} ${id}`, async () => {
      await post(`sites/blocks/${id}`, { site, decision });
      toast(`${site} gets your decision on ${address} when it next calls.`);
      reload();
    });
  if (state === "active") return act("Lift", "lift");
  return state === "waiting" && html("div.row", act("Block", "approve"), act("Decline", "lift"));
}

export function askForPackets({ incident, packets, packets_at_site }) {
  const ask = () => post(`incidents/${encodeURIComponent(incident.id)}/packets/request`);
  const text = typeof packets === "string" ? "Ask the site for them" : "Ask the site again";
  return packets_at_site && html("div", action(text, incident.id, () => ask().then(reload)));
}
