"""The arrays behind the windows.

A *device* is an address. It has two *sides*, client (row 2n) and server (row 2n + 1), and each side
has a window at every scale. A *link* is a client with one service: a server, protocol and port. It
has windows too, which say who is behind a side's counts. A *tally* remembers when something was
last seen, for counting distinct things. Row 0 of each table takes what found no room.
"""

import mmap
import secrets
from typing import NamedTuple

import numpy as np

from flowwarden.incidents.window_features import FEATURES, SCALES, SHAPE
from flowwarden.network.addresses import site_networks
from flowwarden.text import DAY_SECONDS

MAX_DEVICES = 1 << 17
MAX_LINKS = 1 << 18
MAX_TALLIES = 1 << 20
MAX_NEW_LINKS = 50_000  # of one side in a minute, unless they are answered
MAX_TOPICS = 10_000  # remembered of one client in a minute
MAX_SIGHTINGS = 64  # of one kind, from one client in a minute
MAX_DOUBTFUL_SIGHTINGS = 20_000  # in a minute, from all addresses that may be forged
REMEMBERED_SECONDS = 14 * DAY_SECONDS
STRAY_SECONDS = 2 * 3600  # for an address or a link that never answered
FEW_DEVICES = 1 << 10  # Beyond this, one that only passed by is forgotten after `GONE_SECONDS`.
GONE_SECONDS = 2 * DAY_SECONDS
FLOOD_OF_ADDRESSES = 40_000  # new ones; those that came once are then kept only this long:
FORGED_SECONDS = 180
LONG_AGO = -(1 << 62)
FAR_AHEAD = 1 << 62
CHANGED = len(SCALES)  # Lists 0 to 3 hold the sides active at each scale, and this one in the tick.
MASK, MAX_FEATURES = "i8", 63  # a set of features, with a bit for each

if len(FEATURES) > MAX_FEATURES:
    raise ValueError(f"a window holds at most {MAX_FEATURES} features")


def _record(**fields: object) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


CLOCK = _record(
    tick="i8",
    starts=("i8", len(SCALES)),  # of the open windows
    is_checked="?",  # The tick is over and checked, but the clock has not moved on.
    wake="i8",  # a tick after which the caller wants its turn
    followed="i8",  # sides
    closed_scales="i8",  # a bit for each scale whose closed windows the caller wants
    exceptions="i8",  # a bit for each of `COUNTED_EXCEPTIONS` that is on
    seed="i8",
    unlinked="i8",
    doubtful_sightings="i8",  # in this minute
    unsighted="i8",  # all that were over that budget
    swept="i8",  # the tick, and the rows that were left
    links_swept="i8",
    devices_swept="i8",
    next_activity="i8",
    next_event="i8",
    # Rows in use.
    devices="i8",
    links="i8",
    tallies="i8",
    listed=("i8", len(SCALES) + 1),
    pending="i8",
    reports="i8",
    sightings="i8",
    closed="i8",
)
DEVICE = _record(
    key="i8",
    high="u8",
    low="u8",
    first="i8",  # ticks
    last="i8",
    last_sent="i8",
    mac="i8",
    baseline="i4",  # its row of `limits`; 0 for an address that was not learned
    is_real="?",  # It answered, was answered, or went on sending: not merely spoofed or probed.
)
SIDE = _record(
    next_report="i8",
    cleared="i8",  # the tick in which its latest incident closed
    last_burst="i8",  # the last tick in which its shortest window was over a limit
    over=MASK,  # the features that are over their limit
    far_over=MASK,  # and over their higher one
    changed=MASK,
    used=MASK,
    open="i4",
    new_links="i4",
    latest_link="i4",
    swarm_misses="i2",  # unanswered peers that may be discounted, since others answered
    swarm_port="u2",  # of the latest that answered
    sightings=("u1", 3),
    listed="u1",  # a bit for each list
    followed="u1",  # a scale at whose every end it is reported, over its limits or not; or 0
    has_handled="?",
    is_crowded="?",  # In this minute, some of its flows got no link.
)
LINK = _record(
    key="i8",
    tick="i8",
    first="i8",  # nanoseconds
    last="i8",
    lasted="i8",  # from its first packet to its last, before the clock jumped
    opened="i8",  # its latest flow
    dead_tick="i8",
    due="i8",  # the tick by which an answer must have come, or 0
    used=MASK,  # the features that have ever been counted: most never are
    earlier=("i4", 2),  # the link before it of its client, and of its server
    last_guess="i8",
    guesses="i4",  # since the last success; below 0 after a session that did real work
    different="i4",  # logins that were refused since the last hour with none
    offered="i4",  # credentials that have had no answer yet
    untried="i4",  # those of them that are new
    credential="u4",  # hashes of the latest that was offered, and that was accepted
    accepted="u4",
    open="i4",  # idle connections
    busy="i4",
    waiting="i4",  # flows that were counted as unanswered
    attempts="i4",  # in the shortest window, as are the next
    calls="i4",
    src_port="u2",
    dst_port="u2",
    protocol="u1",
    is_answered="?",
    is_listening="?",  # The server accepted a connection that the client did not complete.
    is_midstream="?",  # Its latest flow began before the capture did.
    is_guessing="?",
    was_repeated="?",  # Its latest guess was the same as one before.
    shows_logins="?",  # The server's answers to them can be read.
    is_to_remote="?",  # The server is outside the site.
    is_from_remote="?",
    is_usual_port="?",
    is_usual_peer="?",
    is_group="?",  # multicast or broadcast, which nobody need answer
)
TALLY = _record(
    key="i8",
    tick="i8",
    dead_tick="i8",
    dead=("i4", len(SCALES)),
    is_served="?",  # of a pair: the server has answered on some port
    is_logged_in="?",  # of a session, as are the next two
    packets="f4",
    payload="f4",
)
SIGHTING = _record(event="i8", device="i8")
CLOSED = _record(
    start="i8",
    key="i8",
    high="u8",
    low="u8",
    baseline="i4",
    role="u1",
    scale="u1",
    counts=("f4", len(FEATURES)),
)


class State(NamedTuple):
    clock: np.ndarray  # one row
    devices: np.ndarray
    sides: np.ndarray
    counts: np.ndarray  # (sides, features, scales)
    handled: np.ndarray  # the part of `counts` that has been dealt with
    links: np.ndarray
    link_sides: np.ndarray  # (roles, links)
    link_counts: np.ndarray
    tallies: np.ndarray
    # Derived from the above.
    device_index: np.ndarray
    link_index: np.ndarray
    tally_index: np.ndarray
    lists: np.ndarray
    pending: np.ndarray  # links that wait for an answer
    # For the caller.
    reports: np.ndarray  # sides
    sightings: np.ndarray
    closed: np.ndarray
    # From the model.
    limits: np.ndarray  # (baselines, roles, features, scales)
    higher_limits: np.ndarray
    known: np.ndarray  # (2, n): sorted keys of learned addresses, and their baselines
    usual: np.ndarray  # sorted keys of each baseline's peers and ports
    networks: np.ndarray  # the site's


def _seldom_used(shape: tuple[int, ...]) -> np.ndarray:
    """Zeros in small pages. NumPy asks for huge ones, of which one row would take 2 MB."""
    memory = mmap.mmap(-1, 4 * int(np.prod(shape)), access=mmap.ACCESS_COPY)
    return np.frombuffer(memory, np.float32).reshape(shape)


def new_state() -> State:
    """Memory is taken from the system only as rows come into use."""
    sides = 2 * MAX_DEVICES
    clock = np.zeros(1, CLOCK)
    clock["tick"] = clock["starts"] = LONG_AGO
    clock["wake"], clock["exceptions"] = FAR_AHEAD, -1
    clock["devices"] = clock["links"] = clock["tallies"] = 1
    clock["seed"] = secrets.randbits(63)
    return State(
        clock=clock,
        devices=np.zeros(MAX_DEVICES, DEVICE),
        sides=np.zeros(sides, SIDE),
        counts=np.zeros((sides, *SHAPE), np.float32),
        handled=_seldom_used((sides, *SHAPE)),
        links=np.zeros(MAX_LINKS, LINK),
        link_sides=np.zeros((2, MAX_LINKS), np.int32),
        link_counts=np.zeros((MAX_LINKS, *SHAPE), np.float32),
        tallies=np.zeros(MAX_TALLIES, TALLY),
        device_index=np.zeros(2 * MAX_DEVICES, np.int32),
        link_index=np.zeros(2 * MAX_LINKS, np.int32),
        tally_index=np.zeros(2 * MAX_TALLIES, np.int32),
        lists=np.zeros((len(SCALES) + 1, sides), np.int32),
        pending=np.zeros(MAX_LINKS, np.int32),
        reports=np.zeros(sides, np.int32),
        sightings=np.zeros(1 << 14, SIGHTING),
        closed=np.zeros(1 << 14, CLOSED),
        limits=np.full((1, 2, *SHAPE), np.inf, np.float32),
        higher_limits=np.full((1, 2, *SHAPE), np.inf, np.float32),
        known=np.zeros((2, 0), np.int64),
        usual=np.zeros(0, np.int64),
        networks=site_networks(()).table,
    )
