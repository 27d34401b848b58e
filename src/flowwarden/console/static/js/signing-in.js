// Who is at the page, and the form that asks.

import { get, post } from "./api.js";
import { fill, html } from "./dom.js";
import { button, card } from "./parts.js";

const PENDING = "sign-in at the provider"; // in this tab's storage

let ways;
let form;
let problem;

/** Start afresh, so that nothing of one account stays on the page for the next. */
export function useToken(token) {
  localStorage.setItem("token", token);
  location.reload();
}

/** The style sheet hides what the role cannot do. */
export async function showAccount() {
  const account = await get("account");
  document.body.dataset.role = account?.role ?? "";
  fill(document.getElementById("account"), account?.name).hidden = !account;
}

/** Null on a console with no accounts. It is built once, so that polling wipes no typing. */
export async function signInForm() {
  if (!ways?.accounts) ways = await get("sign-in");
  if (!ways.accounts) return null;
  return (form ??= buildForm());
}

function buildForm() {
  const name = html("input", { autocomplete: "username", required: true });
  const password = passwordBox("current-password");
  const said = html("p.notice.bad", { role: "alert", hidden: !problem }, problem);
  const say = (error) => (fill(said, `Not signed in: ${error.message}.`).hidden = false);
  const onsubmit = (event) => {
    event.preventDefault();
    post("sign-in", { name: name.value, password: password.value }).then(
      ({ token }) => useToken(token),
      say,
    );
  };
  return html(
    "form.sign-in",
    { onsubmit },
    card(
      null,
      html("h1", "Sign in"),
      said,
      html("label", "Name", name),
      html("label", "Password", password),
      html(
        "div.row",
        html("button.primary", "Sign in"),
        ways.provider && button("Use single sign-on", () => goToProvider().catch(say)),
      ),
    ),
  );
}

export const passwordBox = (autocomplete) =>
  html("input", { type: "password", autocomplete, required: true });

async function goToProvider() {
  const { url, state, verifier } = await post("sign-in/provider");
  sessionStorage.setItem(PENDING, JSON.stringify({ state, verifier, hash: location.hash }));
  location.assign(url);
}

/** If the provider has sent the browser back, exchange its code for a session. */
export async function backFromProvider() {
  const given = new URLSearchParams(location.search);
  if (!given.has("state")) return;
  const { state, verifier, hash = "" } = JSON.parse(sessionStorage.getItem(PENDING)) ?? {};
  sessionStorage.removeItem(PENDING);
  history.replaceState(null, "", location.pathname + hash);
  try {
    if (given.get("state") !== state) throw new Error("this tab did not ask to sign in");
    if (!given.has("code")) throw new Error(`the provider says ${given.get("error")}`);
    const { token } = await post("sign-in/provider/finish", { code: given.get("code"), verifier });
    localStorage.setItem("token", token);
  } catch (error) {
    problem = `Not signed in: ${error.message}.`;
  }
}
