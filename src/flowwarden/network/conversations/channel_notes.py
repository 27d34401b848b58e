"""A report of a channel goes into the habit table, as its client's peer and its server's caller.

Every report passes through here, so each key is made and looked up once.
"""

from flowwarden.incidents.evidence_table import Maturity
from flowwarden.network.conversations.channel import CONTROL_PORTS, Channel
from flowwarden.network.conversations.channel_state import CLAIMED, FAILING, HELD, NOT_LOOKED_UP
from flowwarden.network.conversations.control_channels import is_much_faster
from flowwarden.network.conversations.conversation_habits import (
    ANY_PEER,
    FarEnd,
    find,
    find_alike,
    has_usual,
    usual,
)
from flowwarden.network.habit_table import CALLER, PEER, Habit, HabitTable
from flowwarden.records import TCP, UDP

# The client's row and the server's, each unless that end is a stranger; and the seconds since the
# client's was last noted.
Noted = tuple[Habit | None, Habit | None, int]


def note_channel(habits: HabitTable, channel: Channel) -> Noted | None:
    """None if it is a known conversation, seen the other way round."""
    client, service = habits.device_of(channel.client), channel.service
    if channel.asks_the_time:
        far = FarEnd(ANY_PEER, channel.server, service)
    else:
        far = FarEnd.of(channel.server, service, channel.is_server_inside, habits, channel.domain)
    known = habits.get(client, PEER, far.key)
    if not known and _is_turned_round(habits, channel, client, far):
        return None
    peer, caller, pause = None, None, 0
    if channel.is_client_near or channel.is_client_inside or not channel.is_server_near:
        known = known or find_alike(habits, client, PEER, far)
        if known and far.network and _is_impostor(habits, channel, far, known):
            far = FarEnd(far.network, far.address, service, far.network)
            known = habits.get(client, PEER, far.key)
        pause = channel.tick - known.last if known else 0
        peer = _note_peer(habits, channel, client, far, known)
    is_ours = channel.is_server_near or channel.is_server_inside or not channel.is_client_near
    if is_ours and channel.is_answered:
        caller = _note_caller(habits, channel, client)
    return peer, caller, pause


def _is_turned_round(habits: HabitTable, channel: Channel, client: str, far: FarEnd) -> bool:
    """With no handshake, the ends may be the other way round from when they were learned."""
    may_be = channel.protocol == UDP or channel.is_joined_midway
    if not (may_be and habits.of(client, CALLER)):
        return False
    service = channel.protocol, channel.src_port
    far = FarEnd(far.network or far.name, far.address, service, far.network)
    turned = find(habits, client, CALLER, far)
    return bool(turned and not turned.is_new(channel.tick))


def _is_impostor(habits: HabitTable, channel: Channel, far: FarEnd, known: Habit) -> bool:
    """It only claims a usual peer's name, or is only in its network and is called far faster.

    A device that has kept its cloud's address from an earlier lookup calls at the usual pace.
    """
    if channel.naming == CLAIMED:
        is_there = f"{far.network} {far.service_name}" in known.tags
        return not is_there and bool(habits.maturity(known.device, PEER))
    if channel.naming != NOT_LOOKED_UP or not known.traits.get("is_named"):
        return False
    return not channel.is_housekeeping and is_much_faster(channel, known.interval)


def _note_peer(
    habits: HabitTable, channel: Channel, client: str, far: FarEnd, known: Habit | None
) -> Habit:
    tick = channel.tick
    is_odd = not known and channel.is_server_inside and _is_unheard_of(habits, channel, client, far)
    tags = () if known and known.is_known else far.tags()
    habit = habits.note(client, PEER, known.key if known else far.key, tick, tags)
    traits = habit.traits
    if habit.count == 1:
        if is_odd:
            traits["is_unheard_of"] = 1
        if far.network or far.name == ANY_PEER:
            traits["is_outside"] = 1
        if far.name == channel.domain:
            traits["is_named"] = 1
    elif far.network and habit.key == far.key:
        has_moved = f"{far.address} {far.service_name}" not in habit.tags
        if has_moved and habits.may_change(habit, tick):
            habits.tag(habit, far.tags())
    if channel.patterns & HELD and not channel.failures:
        traits["held_at"] = tick
    if channel.patterns & FAILING and not channel.is_housekeeping:
        traits["failed_at"] = tick
    return habit


def _is_unheard_of(habits: HabitTable, channel: Channel, client: str, far: FarEnd) -> bool:
    """For a first contact inside the site: whether neither end has a habit that explains it."""
    if channel.protocol != TCP or channel.dst_port in CONTROL_PORTS:
        return False
    if habits.maturity(client, PEER._replace(can_fall=False)) < Maturity.ESTABLISHED:
        return False
    server, service, tick = far.name, far.service_name, channel.tick
    if not all(
        each.traits.get("is_outside") for each in usual(habits, client, PEER, service, tick)
    ):
        return False
    if habits.maturity(client, PEER):
        return not has_usual(habits, server, CALLER, service, tick)
    # A person opens the pages of a printer or a router now and then.
    return all(habit.is_new(tick) for sort in (PEER, CALLER) for habit in habits.of(server, sort))


def _note_caller(habits: HabitTable, channel: Channel, client: str) -> Habit:
    """Who calls a server is settled only after a day, since callers come one by one."""
    server, tick = habits.device_of(channel.server), channel.tick
    far = FarEnd.of(channel.client, channel.service, channel.is_client_inside, habits)
    if known := find(habits, server, CALLER, far):
        return habits.note(server, CALLER, known.key, tick, source=known.source)
    maturity = habits.maturity(server, CALLER)
    met = maturity if maturity == Maturity.ESTABLISHED else Maturity.YOUNG
    habit = habits.note(server, CALLER, far.key, tick, far.tags(), surprise=met, source=client)
    habit.traits.update(is_answered=1, application=channel.application)
    return habit
