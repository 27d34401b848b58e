"""Logins: guesses, retries of one wrong login, and a success that follows guessing."""

from typing import Any

from flowwarden.incidents import window_features as features
from flowwarden.incidents.window_features import CLIENT, SHAPE
from flowwarden.jit import kernel
from flowwarden.network.windows.counting import add
from flowwarden.network.windows.lookup import CREDENTIAL, excepts, key_of, tally_of
from flowwarden.network.windows.window_state import State
from flowwarden.records import CLOSED
from flowwarden.text import SECOND

LONGEST_GUESS = 60 * SECOND
FEWEST_GUESS_PACKETS = 12  # A scan or a health check reads the greeting with fewer.
# A key exchange and several wrong passwords stay under these; a shell or a file does not.
MOST_GUESS_PAYLOAD, MOST_GUESS_PACKETS = 16_000, 200
SHORT_SESSIONS_AFTER_WORK = 8  # Tools such as Ansible run small commands between their uploads.
FEWEST_GUESSES = 10  # before a success; people mistype fewer
FEW_LOGINS, BETWEEN_TRIES = 3, 60  # that a device with an old password may have; seconds
MOST_UNANSWERED = 1000  # logins of one link at once
REMEMBERED = 3600  # seconds
SAME_AGAIN = 0xFFFFFFFF  # in place of the hash of credentials that are encrypted, and seem no guess
_WORK, _RETRIED = map(
    features.exception_bit, (features.WORKING_SESSIONS, features.ONE_LOGIN_RETRIED)
)


@kernel
def count_login_session(state: State, number: int, session: Any, row: Any) -> None:
    """Where the server's answer cannot be read, the size of the session tells."""
    link = state.links[number]
    if link.shows_logins or session.is_logged_in:
        return
    if session.payload > MOST_GUESS_PAYLOAD or session.packets > MOST_GUESS_PACKETS:
        session.is_logged_in = True
        _logged_in(state, number)
        link.guesses = -SHORT_SESSIONS_AFTER_WORK * excepts(state, _WORK)
    elif row.marks & CLOSED and row.age < LONGEST_GUESS and session.packets >= FEWEST_GUESS_PACKETS:
        _guessed(state, number, features.LOGINS)


@kernel
def count_credential(state: State, number: int, credential: int) -> None:
    """`credential` is a hash of the user name and password that a client offers; 0 if unknown."""
    link, tick = state.links[number], state.clock[0].tick
    # Of many different logins, each is a guess again when the list is replayed.
    is_replay = link.different >= FEWEST_GUESSES and credential != link.credential
    link.credential, link.offered = credential, min(link.offered + 1, MOST_UNANSWERED)
    if credential == SAME_AGAIN:
        return
    if credential:
        tally = tally_of(state, key_of(CREDENTIAL, link.key, credential))
        last_seen, tally.tick = tally.tick, tick
        if credential == link.accepted or (last_seen >= tick - REMEMBERED and not is_replay):
            return
    link.untried += 1


@kernel
def count_login_result(state: State, number: int, is_accepted: bool) -> None:
    link = state.links[number]
    link.shows_logins = True
    # A broker's log shows refusals without their logins, and those are not the last one seen.
    is_known = link.credential != 0 and link.offered > 0
    is_untried = link.untried > 0 or not (is_known and excepts(state, _RETRIED))
    link.offered, link.untried = max(link.offered - 1, 0), max(link.untried - 1, 0)
    # Some tools try each password twice.
    is_guessing = (
        link.guesses >= FEW_LOGINS and state.clock[0].tick - link.last_guess < BETWEEN_TRIES
    )
    if not is_accepted and (is_untried or (is_guessing and not link.was_repeated)):
        link.was_repeated = not is_untried
        _guessed(state, number, features.REFUSED_LOGINS)
        link.different = min(link.different + is_untried, FEWEST_GUESSES)
    elif not is_accepted:
        add(state, number, features.RETRIED_LOGINS, 1)
    elif not link.credential or link.credential != link.accepted:
        link.accepted = link.credential
        _logged_in(state, number)


@kernel
def _guessed(state: State, number: int, feature: int) -> None:
    link, tick = state.links[number], state.clock[0].tick
    if tick - link.last_guess > REMEMBERED:
        link.guesses, link.is_guessing = min(link.guesses, 0), False
        link.different = 0
    link.guesses, link.last_guess = link.guesses + 1, tick
    if link.guesses <= 0:
        return
    add(state, number, feature, 1)
    if link.guesses < FEWEST_GUESSES:
        return
    baseline = state.devices[state.link_sides[CLIENT, number] >> 1].baseline
    for scale in range(SHAPE[1]):
        limit = state.limits[baseline, CLIENT, feature, scale]
        link.is_guessing |= state.link_counts[number, feature, scale] > limit


@kernel
def _logged_in(state: State, number: int) -> None:
    link = state.links[number]
    if link.is_guessing and state.clock[0].tick - link.last_guess <= REMEMBERED:
        add(state, number, features.BREAK_INS, 1)
    link.guesses, link.is_guessing = 0, False
