// The answers that an analyst can give, by button or by key.

import { post } from "./api.js";
import { fill, html, READING_MS } from "./dom.js";
import { counted } from "./format.js";
import { button, select, toast } from "./parts.js";
import { reload } from "./router.js";

const EXPIRIES = [
  [null, "until undone"],
  [1, "for a day"],
  [7, "for a week"],
  [30, "for 30 days"],
];
const CONFLICT = 409;
const MAX_REMEMBERED = 100;

// This tab's answers, for the undo key. Analysts may share a name, so that cannot tell them apart.
// They go with the token, since another console on this port numbers its answers anew.
function given() {
  const { token, answers = [] } = JSON.parse(sessionStorage.getItem("given")) ?? {};
  return token === localStorage.getItem("token") ? answers : [];
}

function setGiven(answers) {
  const kept = { token: localStorage.getItem("token"), answers: answers.slice(-MAX_REMEMBERED) };
  sessionStorage.setItem("given", JSON.stringify(kept));
}

/** The name under which this tab labels, notes and acknowledges. */
export const nameBox = () =>
  html("input", {
    "aria-label": "Your name",
    placeholder: "Your name, in this tab",
    maxlength: 80,
    value: sessionStorage.getItem("author"),
    oninput: ({ target }) => sessionStorage.setItem("author", target.value.trim()),
  });

export async function undo(answer = given().at(-1)) {
  if (answer === undefined) return toast("You have no answer to undo here. Labels lists them all.");
  try {
    const { undone, kind } = await post(`answers/${answer}/undo`);
    toast(`Undone: ${counted(undone, "incident")} no longer labelled ${kind}.`);
  } catch (error) {
    if (error.status !== CONFLICT) throw error;
    toast(`${error.message}.`);
  }
  setGiven(given().filter((other) => other !== answer));
  reload();
}

/** The terms of several incidents, with each party once and the largest of like amounts. */
function merged(offers) {
  const parties = new Map();
  for (const term of offers.flatMap((offer) => offer.terms)) {
    const key = JSON.stringify([term.address, term.is_target, term.targets]);
    const deeds = parties.get(key)?.deeds ?? new Map();
    for (const deed of term.deeds)
      if (!(deeds.get(deed.topic)?.amount >= deed.amount)) deeds.set(deed.topic, deed);
    parties.set(key, { ...term, deeds });
  }
  return [...parties.values()].map((term) => ({ ...term, deeds: [...term.deeds.values()] }));
}

/** What a normal label excuses, of every party by address: many devices may go by one name. */
export function termList(terms, { any_target: anyTarget, any_object: anyObject } = {}) {
  const deed = ({ text, objects }) =>
    html(
      "li",
      text,
      objects.length > 0 && [", ", html("b", anyObject ? "on any object" : `only on ${objects.join(", ")}`)],
    );
  const towards = ({ targets, is_anywhere: isAnywhere }) => {
    if (isAnywhere || (anyTarget && targets.length > 0)) return "towards any address";
    return targets.length > 0 && `only towards ${targets.join(", ")}`;
  };
  const party = (term) =>
    html(
      "li",
      html("b", `${term.is_target ? "Anyone against " : ""}${term.address}`),
      term.name && ` (${term.name})`,
      towards(term) && [", ", html("b", towards(term))],
      ":",
      html("ul", term.deeds.map(deed)),
    );
  return html("ul.terms", terms.map(party));
}

/** Built once for a page, so that live updates never wipe a name that is being typed. */
export function answerPanel({ skip, showsKeys } = {}) {
  const keyed = (text, key) => [text, showsKeys && html("kbd", { "aria-hidden": true }, key)];
  let offers = [];
  let offered = [];
  let widening = {};
  let days = null;
  let isAnswered = false;
  let unlocking;
  let typingUntil = 0;

  async function answer(kind, overrule = false) {
    if (controls.disabled && !overrule) return;
    clearTimeout(unlocking);
    controls.disabled = true; // until the next question has been on screen long enough to be read
    fill(conflict);
    try {
      const labelled = {
        incidents: offers.map((offer) => offer.incident),
        shown: Object.fromEntries(offers.map((offer) => [offer.incident, offer.checksum])),
        ...(kind === "normal" && { days, ...widening }),
      };
      const result = await post("labels", { ...labelled, kind, overrule });
      setGiven([...given(), result.answer]);
      toast(
        `${counted(labelled.incidents.length, "incident")} labelled ${result.kind}.`,
        button("Undo", () => undo(result.answer), "small"),
      );
    } catch (error) {
      if (error.status === CONFLICT) return fill(conflict, askWhose(error.message, kind));
      controls.disabled = false;
      // Disabling took the focus away, and a name typed again must not act as shortcuts.
      if (name.value) name.focus();
      else reload();
      throw error;
    }
    next();
  }

  function next() {
    isAnswered = true;
    name.value = "";
    name.blur();
    reload();
  }

  const askWhose = (theirs, kind) =>
    html(
      "div.notice.warn.stack.tight",
      { role: "alert" },
      html("p", `Not saved. Meanwhile, ${theirs}.`),
      html(
        "div.row",
        button("Keep their answer", next, "small"),
        button(`Replace it with ${kind}${kind === "normal" ? ` ${new Map(EXPIRIES).get(days)}` : ""}`, () => answer(kind, true), "small"),
      ),
    );

  const name = html("input", {
    "aria-label": "Another kind",
    placeholder: "Another kind…",
    maxlength: 40,
    required: true,
  });
  const onsubmit = (event) => {
    event.preventDefault();
    if (/^\s*(normal|benign)\s*$/i.test(name.value))
      return toast("That is no name for an attack. To excuse it, press “This is normal”.");
    return answer(name.value);
  };
  const [kinds, covered, conflict] = [html("div.row"), html("div.stack.tight"), html("div")];
  const controls = html(
    "fieldset.answers",
    covered,
    html(
      "div.row",
      button(keyed("This is normal", "N"), () => answer("normal"), "primary"),
      select("How long it is normal", EXPIRIES, days, (chosen) => {
        days = chosen;
        document.activeElement.blur(); // so that the keys answer again
      }),
      skip && button(keyed("Skip", "S"), skip),
    ),
    html("h3", "Or name the attack"),
    kinds,
    html("form.row", { onsubmit }, name, html("button", keyed("Name it", "K"))),
  );
  const element = html("div.stack.tight", conflict, controls);

  function showTerms() {
    const terms = merged(offers);
    const list = html("div", termList(terms, widening));
    const widen = (name, text) => {
      const onchange = ({ target }) => {
        widening = { ...widening, [name]: target.checked };
        fill(list, termList(terms, widening));
      };
      return html("label.row", html("input", { type: "checkbox", checked: widening[name], onchange }), text);
    };
    fill(
      covered,
      html("small", "“Normal” stops the alerts for this, also when it recurs, and for nothing else:"),
      list,
      terms.some((term) => term.targets.length) && widen("any_target", "Also towards any other address"),
      terms.some((term) => term.deeds.some((deed) => deed.objects.length)) &&
        widen("any_object", "Also on any other coil, register or point"),
    );
  }

  function ask(asked, choices) {
    const ids = (each) => String(each.map((offer) => offer.incident));
    if (isAnswered || ids(asked) !== ids(offers)) {
      clearTimeout(unlocking);
      controls.disabled = isAnswered;
      if (isAnswered) unlocking = setTimeout(() => (controls.disabled = false), READING_MS);
      isAnswered = false;
      widening = {};
      fill(conflict);
    }
    offers = asked;
    offered = choices.slice(0, 9);
    showTerms();
    fill(
      kinds,
      offered.map((kind, index) => button(keyed(kind, index + 1), () => answer(kind))),
    );
    return element;
  }

  function onkey(event) {
    if (name.value && element.isConnected) return name.focus(); // the rest of a name, not a key
    const kind = offered[Number(event.key) - 1];
    const actions = { n: () => answer("normal"), k: () => name.focus(), s: skip, u: undo };
    const action = kind ? () => answer(kind) : actions[event.key.toLowerCase()];
    // A word that misses the box must not answer through its letters.
    const isStray = !action || (action === actions.k && controls.disabled);
    if (/^\S$/u.test(event.key) && (isStray || event.timeStamp < typingUntil)) {
      typingUntil = event.timeStamp + READING_MS;
      return;
    }
    if (!action || (action !== undo && !element.isConnected)) return;
    event.preventDefault();
    action();
  }

  return { ask, onkey };
}
