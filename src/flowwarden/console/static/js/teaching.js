// The answers that an analyst can give, by button or by key.

import { post } from "./api.js";
import { fill, html } from "./dom.js";
import { counted } from "./format.js";
import { button, select, toast } from "./parts.js";
import { reload } from "./router.js";

const EXPIRIES = [
  [null, "until undone"],
  [1, "for a day"],
  [7, "for a week"],
  [30, "for 30 days"],
];
const given = []; // the answers of this visit, for the undo key

export async function undo(answer = given.at(-1)) {
  if (answer === undefined) return;
  await post(`answers/${answer}/undo`);
  if (given.includes(answer)) given.splice(given.indexOf(answer), 1);
  toast("The label is undone.");
  reload();
}

/** Built once for a page, so that live updates never wipe a name that is being typed. */
export function answerPanel({ skip, showsKeys } = {}) {
  const keyed = (text, key) => [text, showsKeys && html("kbd", { "aria-hidden": true }, key)];
  let incidents = [];
  let offered = [];
  let days = null;

  async function answer(kind) {
    const labelled = incidents;
    if (!labelled.length) return;
    incidents = []; // A second key press must not answer again before the next question is shown.
    try {
      const result = await post("labels", {
        incidents: labelled,
        kind,
        days: kind === "normal" ? days : null,
      });
      given.push(result.answer);
      toast(
        `${counted(labelled.length, "incident")} labelled ${result.kind}.`,
        button("Undo", () => undo(result.answer), "small"),
      );
    } catch (error) {
      incidents = labelled;
      throw error;
    }
    name.value = "";
    name.blur();
    reload();
  }

  const name = html("input", {
    "aria-label": "Another kind",
    placeholder: "Another kind…",
    maxlength: 40,
    required: true,
  });
  const onsubmit = (event) => {
    event.preventDefault();
    return answer(name.value);
  };
  const kinds = html("div.row");
  const element = html(
    "div.answers",
    html(
      "div.row",
      button(keyed("This is normal", "N"), () => answer("normal"), "primary"),
      select("How long it is normal", EXPIRIES, days, (chosen) => {
        days = chosen;
        document.activeElement.blur(); // so that the keys answer again
      }),
      skip && button(keyed("Skip", "S"), skip),
    ),
    html(
      "small",
      "“Normal” covers only this behaviour of this device, up to about twice this strength.",
    ),
    html("h3", "Or name the attack"),
    kinds,
    html("form.row", { onsubmit }, name, html("button", keyed("Name it", "K"))),
  );

  function ask(ids, choices) {
    incidents = ids;
    offered = choices.slice(0, 9);
    fill(
      kinds,
      offered.map((kind, index) => button(keyed(kind, index + 1), () => answer(kind))),
    );
    return element;
  }

  function onkey(event) {
    const kind = offered[Number(event.key) - 1];
    const actions = { n: () => answer("normal"), k: () => name.focus(), s: skip, u: undo };
    const action = kind ? () => answer(kind) : actions[event.key.toLowerCase()];
    if (!action || (action !== undo && !element.isConnected)) return;
    event.preventDefault();
    action();
  }

  return { ask, onkey };
}
