import { get, post } from "../api.js";
import { html, region } from "../dom.js";
import { number } from "../format.js";
import {
  action,
  badge,
  card,
  empty,
  heading,
  incidentAddress,
  table,
  time,
  toast,
} from "../parts.js";
import { reload } from "../router.js";
import { siteCards } from "../sites.js";

export function blocksPage() {
  const load = () => Promise.all(["blocks", "sites", "sites/blocks"].map((path) => get(path)));
  const blocks = region(load, drawBlocks);
  const allowed = region(() => Promise.all([get("allowed"), get("sites")]), drawAllowed);
  const element = html("div.stack", heading("Blocked and allowed"), blocks.element, allowed.element);
  const refresh = (cause) => Promise.all([blocks.refresh(cause), allowed.refresh(cause)]);
  return { element, refresh, follows: [] };
}

function drawBlocks([{ items, configured, unenforced }, sites, ofSites]) {
  const none = configured || sites.length
    ? empty("Nobody has been blocked", "Blocks, and who was spared one, appear here.")
    : empty("Blocking is off", "A ", html("code", "[[block]]"), " table in the site file starts it.");
  return [
    unenforced &&
      html(
        "p.notice.warn",
        "Blocks do not reach nftables, since ",
        html("code", "flowwarden enforce"),
        " is not running.",
      ),
    blockCard("Blocks", items) || (!ofSites.length && card("Blocks", none)),
    siteCards({ blocks: ofSites }),
  ];
}

/** It waits for approval, or the firewall does not have what was decided. */
export const needsSomeone = ({ state, problem }) => state === "waiting" || Boolean(problem);

export const blockCard = (title, blocks) =>
  blocks.length > 0 && card(title, html("ul.list", blocks.map(blockItem)));

function blockItem(block) {
  const { address, status, problem, incident, summary } = block;
  const tone = needsSomeone(block) ? "warn" : block.is_blocked ? "bad" : "idle";
  return html(
    "li",
    html("div.row.apart", html("div.row", html("strong", address), badge(tone, status || block.state)), actions(block)),
    problem && html("p", `Why: ${problem.replaceAll("`", "")}.`),
    html("a", { href: incidentAddress(incident) }, summary),
    html("p", history(block)),
  );
}

function history(block) {
  const { state, why, blocker, created, expires, approved, decided } = block;
  return html(
    "small",
    `Made by ${blocker}, `,
    time(created),
    why && `: ${why}`,
    approved && [`. Approved by ${block.approved_by}, `, time(approved)],
    state === "lifted" && [`. ${block.declined ? "Declined" : "Lifted"} by ${block.decided_by}, `, time(decided)],
    state === "active" && [". Ends ", time(expires)],
    ".",
  );
}

function actions(block) {
  // The list says when the firewall has followed, which may be later or never.
  const act = (text, verb, done) =>
    action(text, block.id, async () => {
      await post(`blocks/${block.id}/${verb}`);
      toast(`You ${done} the block of ${block.address}.`);
      reload();
    });
  if (block.state === "active") return act("Lift", "lift", "lifted");
  return (
    block.state === "waiting" &&
    html("div.row", act("Block", "approve", "approved"), act("Decline", "lift", "declined"))
  );
}

function drawAllowed([{ items, by_rule }, sites]) {
  const none = sites.length
    ? empty("This stays at the sites", "Each site's own console lists what its rules excused.")
    : empty("Nothing so far", "What an ", html("code", "[[allow]]"), " rule excuses appears here.");
  const columns = [
    ["Began", ({ start }) => time(start)],
    ["Kind", ({ kind }) => kind],
    ["Who", ({ source, target }) => [source, target].filter(Boolean).join(" → ")],
    ["Rule", ({ rule }) => rule],
  ];
  const totals = Object.entries(by_rule).map(([rule, count]) => `${rule}: ${number(count)}`);
  return card(
    ["Allowed by the site file", html("small", totals.join("; "))],
    items.length ? table(columns, items, "stacked") : none,
  );
}
