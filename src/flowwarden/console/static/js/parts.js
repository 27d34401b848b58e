// Small parts that several pages use.

import { fill, html } from "./dom.js";
import { fullMoment, moment, number } from "./format.js";
import { link } from "./router.js";

export const SEVERITIES = ["high", "medium", "low"];

export const badge = (tone, text) => html(`span.badge.${tone}`, text);
export const severityBadge = (severity) => html(`span.badge.severity.${severity}`, severity);
export const chips = (texts) =>
  html(
    "div.row",
    texts.map((text) => html("span.chip", text)),
  );
export const time = (when) =>
  html("time", { datetime: when, title: fullMoment(when) }, moment(when));
export const empty = (title, ...advice) =>
  html("div.empty", html("strong", title), html("p", advice));
export const button = (text, onclick, style = "") =>
  html(`button.${style}`, { type: "button", onclick }, text);
/** A button that changes something about `subject`. */
export const action = (text, subject, onclick, style = "small") =>
  html(`button.${style}`, { type: "button", "data-acts-on": `${text} ${subject}`, onclick }, text);
/** Hidden where only one site is in view. */
export const siteBadge = (name) => badge("idle.site", siteName(name));
export const siteName = (name) => name || "Unnamed site";

/** A map is of one site, even while all are shown. */
export const mapTitle = (site) => {
  if (site) return `Map of ${site}`;
  return document.body.classList.contains("sites") ? "Map of the unnamed site" : "Map";
};
/** An address may be had by several devices: `id` says which, or else the time `at`. */
export const deviceAddress = ({ address, site, id, at }) =>
  link(`devices/${encodeURIComponent(address)}`, { of: site, id, at });
export const deviceLink = (device) =>
  html("a", { href: deviceAddress(device) }, device.name || device.address);
export const incidentAddress = (id) => link(`incidents/${encodeURIComponent(id)}`);

export function heading(title, ...actions) {
  return html("div.row.apart", html("h1", title), html("div.row", actions));
}

/** A card. Its title may be a list: the title, then what stands beside it. */
export function card(title, ...content) {
  const [name, ...beside] = [title].flat();
  return html("section.card", name && html("div.row.apart", html("h2", name), beside), content);
}

export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value);
  return html(
    "dl.facts",
    known.map(([name, value]) => [html("dt", name), html("dd", value)]),
  );
}

/** `columns` holds [heading, cell of a row, classes]. A "stacked" one wraps its rows on a phone. */
export function table(columns, rows, look = "") {
  const head = columns.map(([name, , style = ""]) => html(`th.${style}`, name));
  const cells = (row) => columns.map(([, cell, style = ""]) => html(`td.${style}`, cell(row)));
  const body = rows.map((row) => html("tr", cells(row)));
  return html("div.scroll", html(`table.${look}`, html("thead", html("tr", head)), html("tbody", body)));
}

/** `options` holds [value, text]. */
export function select(label, options, chosen, onchange) {
  const option = ([value, text]) => html("option", { selected: value === chosen }, text);
  const changed = (event) => onchange(options[event.target.selectedIndex][0]);
  return html("select", { "aria-label": label, onchange: changed }, options.map(option));
}

export function searchBox(label, value, onchange) {
  let pause;
  const oninput = (event) => {
    clearTimeout(pause);
    pause = setTimeout(() => event.target.isConnected && onchange(event.target.value), 180);
  };
  return html("input.grow", {
    type: "search",
    "aria-label": label,
    placeholder: label,
    maxlength: 200,
    value,
    oninput,
  });
}

export function pager({ offset, limit, total, more }, go) {
  if (total <= limit && !offset) return null;
  const step = (text, to, disabled) =>
    html("button.small", { disabled, onclick: () => go(to) }, text);
  return html(
    "div.row.apart",
    html(
      "small",
      `${number(Math.min(offset + 1, total))}–${number(Math.min(offset + limit, total))} of ${number(total)}${more ? "+" : ""}`,
    ),
    html(
      "div.row",
      step("Previous", Math.max(offset - limit, 0), !offset),
      step("Next", offset + limit, offset + limit >= total),
    ),
  );
}

export function legend(entries) {
  return html(
    "div.row.legend",
    entries.map(([tone, text]) => html(`span.${tone}`, text)),
  );
}

let fading;

export function toast(...content) {
  const element = fill(document.getElementById("toast"), content);
  clearTimeout(fading);
  fading = setTimeout(() => fill(element), 8000);
}
