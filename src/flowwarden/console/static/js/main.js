// Shows the page that the address names, and keeps it up to date.

import { get, LOCKED, NO_ANSWER, Refusal, signIn } from "./api.js";
import { fill, html } from "./dom.js";
import { compact } from "./format.js";
import { accountPage, auditPage } from "./pages/account.js";
import { blocksPage } from "./pages/blocks.js";
import { devicePage } from "./pages/device.js";
import { devicesPage } from "./pages/devices.js";
import { incidentPage } from "./pages/incident.js";
import { incidentsPage } from "./pages/incidents.js";
import { labelsPage } from "./pages/labels.js";
import { modelsPage } from "./pages/models.js";
import { overviewPage } from "./pages/overview.js";
import { reviewPage } from "./pages/review.js";
import { triagePage } from "./pages/triage.js";
import { card, empty, toast } from "./parts.js";
import { link, rememberedTop, rememberPlace, route, scope } from "./router.js";
import { showScope } from "./scope-bar.js";
import { backFromProvider, showAccount, signInForm } from "./signing-in.js";

// Each returns {element, refresh}, `onkey` if it has keyboard shortcuts, and `follows` if it heeds
// less than both the "site" and the "time".
const LISTS = {
  triage: triagePage,
  incidents: incidentsPage,
  devices: devicesPage,
  review: reviewPage,
  labels: labelsPage,
  blocks: blocksPage,
  models: modelsPage,
  audit: auditPage,
  account: accountPage,
};
const ITEMS = { incidents: incidentPage, devices: devicePage };
const POLL_MS = 2000;

const main = document.getElementById("page");
let page;

function showPulse(tone, text) {
  fill(document.getElementById("pulse"), text).className = `pulse ${tone}`;
}

async function showStatus() {
  const status = await get("status", scope());
  const { health, waiting } = status;
  const urgent = waiting.high + waiting.medium + status.waiting_elsewhere;
  showScope(status, page);
  showPulse(health.tone, health.state);
  fill(document.getElementById("waiting"), urgent > 0 && compact(urgent));
  document.title = urgent ? `(${compact(urgent)}) flowwarden` : "flowwarden";
}

function explain(error) {
  if (error.status === LOCKED) {
    showPulse("idle", "Locked");
    return empty(
      "This console is locked",
      "Open the address that ",
      html("code", "flowwarden console"),
      " printed. It ends with the token.",
    );
  }
  if (error.status !== NO_ANSWER) {
    if (!(error instanceof Refusal)) console.error(error);
    const start = html("a", { href: "#/" }, "Start again from the overview");
    return empty("This cannot be shown", error.message, html("br"), start);
  }
  showPulse("bad", "Not connected");
  return empty(
    "The console does not answer",
    "Is ",
    html("code", "flowwarden console"),
    " still running? This page keeps trying.",
  );
}

async function refresh(cause) {
  const shown = page;
  for (const each of document.querySelectorAll("nav a")) each.href = link(each.dataset.page);
  try {
    await Promise.all([showStatus(), shown.refresh(cause)]);
    if (shown === page && !shown.element.isConnected) fill(main, shown.element);
  } catch (error) {
    const why = card(null, explain(error));
    const form = error.status === LOCKED && (await signInForm().catch(() => null));
    if (shown === page && !form?.isConnected) fill(main, form || why);
  }
}

async function navigate(event) {
  if (event?.oldURL) rememberPlace(new URL(event.oldURL).hash);
  await signIn().catch((error) => toast(error.message));
  showAccount().catch(() => {}); // the page itself says what is wrong
  const { page: name, item } = route();
  page = ((item ? ITEMS : LISTS)[name] ?? overviewPage)(item);
  for (const each of document.querySelectorAll("nav a")) {
    each.ariaCurrent = each.dataset.page === name ? "page" : null;
  }
  await refresh();
  scrollTo(0, rememberedTop());
  main.focus({ preventScroll: true });
}

async function poll() {
  if (!document.hidden) await refresh();
  else await showStatus().catch(explain);
  setTimeout(poll, POLL_MS);
}

history.scrollRestoration = "manual"; // the browser would try before the data has come
addEventListener("hashchange", navigate);
// Charts are painted, and do not follow the style sheet by themselves.
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", navigate);
addEventListener("reload", () => refresh({ asked: true }));
addEventListener("unhandledrejection", (event) => {
  toast(`That did not work: ${event.reason.message}`);
  if (event.reason instanceof Refusal) event.preventDefault();
});
addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=checkbox]), select, textarea");
  const modified = event.ctrlKey || event.metaKey || event.altKey || event.repeat;
  if (!typing && !modified && page?.element.isConnected) page.onkey?.(event);
});

await backFromProvider();
await navigate();
setTimeout(poll, POLL_MS);
