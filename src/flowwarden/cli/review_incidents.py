"""`review --state`: the console's review queue, in the terminal."""

import re
from contextlib import closing
from pathlib import Path

from flowwarden.cli.display import print_incident
from flowwarden.cli.prompts import Command, ask, confirm, say
from flowwarden.errors import InputError
from flowwarden.incidents.lessons import NORMAL
from flowwarden.store.answers import (
    AlreadyAnswered,
    give_answer,
    kind_name,
    login_name,
    refuse_if_grown,
    undo_answer,
)
from flowwarden.store.connection import Store
from flowwarden.store.database import StoreError, open_store
from flowwarden.store.review_queue import QUEUE_LENGTH, Question, contradicting_labels, review_queue
from flowwarden.text import counted


def review_incidents(state: Path, author: str | None) -> None:
    with closing(open_store(state)) as store:
        session = _Session(store, author or login_name())
        while question := session.next_question():
            _show(question)
            answer = ask(question.kinds, normal="n normal (n 7: for 7 days)")
            if answer is Command.QUIT:
                break
            try:
                session.act(question, answer)
            except StoreError:
                raise
            except InputError as error:
                say(f"Not saved: {error}.")
            say("")
        else:
            say("Nothing is left to review.")
        say(f"{counted(len(session.answers), 'answer')} saved.")
        for row, neighbours in contradicting_labels(store):
            say(
                f"Check incident {row['incident']} on {row['device']}: {row['author']} labelled it "
                f"{row['kind']}, but the cases most like it are {neighbours}."
            )


class _Session:
    def __init__(self, store: Store, author: str) -> None:
        self.store, self.author = store, author
        self.answers: list[int] = []
        self.skipped: list[str] = []  # the id of each skipped question

    def next_question(self) -> Question | None:
        queue = review_queue(self.store, QUEUE_LENGTH + len(self.skipped))
        return next((q for q in queue.questions if not set(self.skipped) & set(q.members)), None)

    def act(self, question: Question, answer: Command | str) -> None:
        if answer is Command.SKIP:
            self.skipped.append(question.incident.id)
        elif answer is Command.UNDO:
            undone = self.answers and undo_answer(self.store, self.answers.pop(), self.author)
            say(f"Undid {counted(undone, 'label')}." if undone else "There is nothing to undo.")
        elif isinstance(answer, Command):
            self._label(question, NORMAL)
        elif limited := re.fullmatch(r"(?i)n(?:ormal)? *(\d+) *(?:d|days?)?", answer):
            self._label(question, NORMAL, float(limited[1]))
        else:
            self._label(question, kind_name(answer))

    def _label(self, question: Question, kind: str, days: float | None = None) -> None:
        try:
            self._give(question, kind, days, overrule=False)
        except AlreadyAnswered as other:
            if not confirm(f"Meanwhile, {other}. Replace that with {kind}?"):
                say("Their answer stands.")
                return
            self._give(question, kind, days, overrule=True)
        limit = f" for {counted(days, 'day')}" if days else ""
        say(f"Labelled {counted(len(question.members), 'incident')} {kind}{limit}.")

    def _give(self, question: Question, kind: str, days: float | None, overrule: bool) -> None:
        with self.store.transaction():
            if kind == NORMAL:
                refuse_if_grown(self.store, {m.id: m.offer.checksum for m in question.look_alikes})
            answer = give_answer(self.store, question.members, kind, self.author, days, overrule)
        self.answers.append(answer)


def _show(question: Question) -> None:
    print_incident(question.incident)
    if len(question.members) > 1:
        say(f"Your answer labels all {len(question.members):,} look-alikes:")
        for member in question.look_alikes:
            say(f"  {member.start[:19]}  {member.text}")
    say("Normal would excuse:")
    for term in dict.fromkeys(str(t) for each in question.look_alikes for t in each.offer.terms):
        say(f"  {term}")
    say(f"{question.why}. What is this?")
