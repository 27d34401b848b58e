import { get } from "../api.js";
import { html, region } from "../dom.js";
import { counted, number } from "../format.js";
import { reasonList, who } from "../incident-parts.js";
import {
  action,
  badge,
  button,
  card,
  empty,
  heading,
  incidentAddress,
  severityBadge,
  siteBadge,
  time,
} from "../parts.js";
import { reload, scope } from "../router.js";
import { answerPanel, undo } from "../teaching.js";

export function reviewPage() {
  let queue = null; // Held still while the analyst reads: a key must answer the question on screen.
  let position = 0;
  let round = 0;
  let leftOut = []; // ids of look-alikes that the next answer must not label
  const show = (index) => {
    position = index;
    leftOut = [];
    return body.refresh();
  };
  const answers = answerPanel({
    showsKeys: true,
    skip: () => queue && show((position + 1) % queue.questions.length),
  });

  async function load() {
    if (!queue?.questions.length) {
      queue = await get("review", scope());
      leftOut = [];
      round += queue.questions.length > 0;
    }
    position = Math.max(Math.min(position, queue.questions.length - 1), 0);
    return { ...queue, position, round, leftOut };
  }

  const chosen = ({ look_alikes: members }) => members.filter(({ id }) => !leftOut.includes(id));
  const leaveOut = (ids) => {
    leftOut = ids;
    return body.refresh();
  };

  const draw = ({ questions, contradictions, unlabelled }) => {
    const question = questions[position];
    const note = html("small", `from the latest ${counted(unlabelled, "unlabelled incident")}`);
    return [
      question
        ? html(
            "div.columns",
            html(
              "div.stack",
              questionCard(question),
              question.members.length > 1 && memberCard(question, chosen(question), leaveOut),
            ),
            html(
              "div.stack",
              answerCard(question, chosen(question), answers),
              card(
                ["Questions", note],
                html(
                  "div",
                  questions.map((each, index) =>
                    queueItem(each, index === position, () => show(index)),
                  ),
                ),
              ),
            ),
          )
        : card(
            null,
            empty(
              "Nothing to review",
              "Questions appear here when there are incidents without a label.",
            ),
          ),
      contradictions.length > 0 &&
        card(
          "Labels that contradict those of similar incidents",
          html("ul.list", contradictions.map(contradiction)),
        ),
    ];
  };

  const body = region(load, draw);
  const refresh = ({ asked } = {}) => {
    if (asked) queue = null;
    return body.refresh();
  };
  const element = html(
    "div.stack",
    heading("Review", button("Look for new questions", reload)),
    body.element,
  );
  return { element, refresh, onkey: answers.onkey };
}

function questionCard({ incident, picture }) {
  return card(
    null,
    html(
      "div.row.apart",
      html(
        "div.row",
        severityBadge(incident.severity),
        html("h2", incident.kind),
        html("span", who(incident)),
        siteBadge(incident.site),
      ),
      html("a", { href: incidentAddress(incident.id) }, time(incident.start)),
    ),
    incident.summary !== incident.reasons[0]?.text && html("p.lead", incident.summary),
    reasonList(incident, 2, picture),
  );
}

/** The whole group. Whoever is not ticked gets no label, and is asked about later. */
function memberCard({ look_alikes: members }, chosen, leaveOut) {
  const allBut = (kept) => members.filter((each) => !kept.includes(each)).map(({ id }) => id);
  const item = (member) => {
    const others = chosen.filter((each) => each !== member);
    const box = html("input", {
      type: "checkbox",
      "aria-label": member.text,
      checked: chosen.includes(member),
      disabled: !others.length,
      onchange: () => leaveOut(allBut(box.checked ? [...others, member] : others)),
    });
    const when = html("a", { href: incidentAddress(member.id) }, time(member.start));
    return html("li", html("label.member", box, html("span", when, " ", member.text)));
  };
  const toggle =
    chosen.length > 1
      ? button("Only the first", () => leaveOut(allBut(members.slice(0, 1))), "small")
      : button("All", () => leaveOut([]), "small");
  return card([counted(members.length, "look-alike"), toggle], html("ul.list", members.map(item)));
}

function answerCard({ members, why, kinds }, chosen, answers) {
  const part = chosen.length < members.length ? `${number(chosen.length)} of the` : "all";
  const group = html("p.notice.low", `Your answer labels ${part} ${number(members.length)} look-alikes.`);
  const panel = answers.ask(
    chosen.map((member) => member.offer),
    kinds,
  );
  return card(["What is this?", html("small", why)], members.length > 1 && group, panel);
}

function queueItem({ incident, members }, current, onclick) {
  const size = members.length > 1 && badge("idle", `× ${number(members.length)}`);
  return html(
    "button.question",
    { "aria-current": current, onclick },
    html("span.row", severityBadge(incident.severity), html("strong", incident.kind), size),
    html("small", who(incident)),
  );
}

function contradiction({ label, neighbours }) {
  const link = html("a", { href: incidentAddress(label.incident) }, label.summary);
  const text = html(
    "p.faint",
    "Labelled ",
    html("strong", label.kind),
    ` by ${label.author}, but the cases most like it are `,
    html("strong", neighbours),
    ".",
  );
  return html(
    "li.row.apart",
    html("div.grow", link, text),
    action("Undo", label.answer, () => undo(label.answer)),
  );
}
