// One's own account, and the audit of everyone's.

import { get, post } from "../api.js";
import { fill, html, region } from "../dom.js";
import {
  button,
  card,
  empty,
  facts,
  heading,
  incidentAddress,
  pager,
  searchBox,
  siteBadge,
  table,
  time,
} from "../parts.js";
import { reload, route, scope, setFilters } from "../router.js";
import { passwordBox, useToken } from "../signing-in.js";

const MAY = {
  viewer: "may look",
  analyst: "may also acknowledge, label, write notes and decide blocks",
  admin: "may also roll models back and read the audit",
};

const form = (action, ...content) =>
  html("form.row", { onsubmit: (event) => (event.preventDefault(), action()) }, content);

export function accountPage() {
  const [password, tokens] = [passwordCard(), tokensCard()];
  const signOut = () => post("sign-out").then(() => useToken(""));
  const draw = ([{ name, role, sites, has_password }, listed]) => [
    heading(name, button("Sign out", signOut)),
    card(null, facts({ Role: `${role}, who ${MAY[role]}`, Sites: sites?.join(", ") ?? "all" })),
    has_password && password,
    tokens(listed),
  ];
  const load = () => Promise.all([get("account"), get("account/tokens")]);
  return { ...region(load, draw), follows: [] };
}

function passwordCard() {
  const [old, fresh] = [passwordBox("current-password"), passwordBox("new-password")];
  const change = async () =>
    useToken((await post("account/password", { old: old.value, new: fresh.value })).token);
  return card(
    ["Password", html("small", "Changing it ends your other sessions and your API tokens.")],
    form(
      change,
      html("label", "Present password ", old),
      html("label", "New password ", fresh),
      html("button", "Change"),
    ),
  );
}

function tokensCard() {
  const label = "What it is for";
  const purpose = html("input", { "aria-label": label, placeholder: label, required: true });
  const [list, made] = [html("div"), html("p.notice.good", { hidden: true })];
  const make = async () => {
    const { token } = await post("account/tokens", { purpose: purpose.value });
    fill(made, "Copy it now, since it is not shown again: ", html("code", token)).hidden = false;
    purpose.value = "";
    reload();
  };
  const revoke = (id) => post(`account/tokens/${id}/revoke`).then(reload);
  const columns = [
    ["For", (token) => token.purpose],
    ["Made", ({ created }) => time(created)],
    ["Expires", ({ expires }) => time(expires)],
    ["", ({ id }) => button("Revoke", () => revoke(id), "small"), "right"],
  ];
  const element = card(
    ["API tokens", html("small", "A script that has one acts as you.")],
    list,
    made,
    form(make, purpose, html("button", "Make a token")),
  );
  return (tokens) => {
    fill(list, table(columns, tokens)).hidden = !tokens.length;
    return element;
  };
}

export function auditPage() {
  const columns = [
    ["When", (entry) => time(entry.time)],
    ["Who", ({ author }) => author],
    ["What", ({ action, subject }) => [action, subject && html("span.faint", `: ${subject}`)]],
    ["", ({ site }) => site !== null && siteBadge(site)],
    ["", ({ incident }) => incident && html("a", { href: incidentAddress(incident) }, "Incident")],
  ];
  const draw = (page) =>
    card(
      null,
      page.total ? table(columns, page.items) : empty("Nothing so far"),
      pager(page, (offset) => setFilters({ offset })),
    );
  const load = () => {
    const { author, offset } = route().filters;
    return get("audit", { site: scope().site, author, offset });
  };
  const body = region(load, draw);
  const whose = searchBox("Search by name", route().filters.author, (author) =>
    setFilters({ author }),
  );
  const element = html("div.stack", heading("Audit", whose), body.element);
  return { element, refresh: body.refresh, follows: ["site"] };
}
