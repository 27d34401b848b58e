"""What is remembered of each MQTT connection, and of them all."""

from flowwarden.packets.engine_state import HOLD, MAX_BATCH_ROWS, SPAN
from flowwarden.packets.packet import ENDS, layout
from flowwarden.packets.packet_limits import MAX_HELD_MESSAGE, MAX_PAYLOAD

MAX_CLIENT_ID = 128  # bytes repeated on a connection's exported rows
MAX_HELD_PUBLISH = 1 << 12  # bytes kept of one that is split between segments
MAX_ALIASES = 1 << 15
MAX_ALIASED_TOPIC = 256

# Where a stream stands in an MQTT message
LOST, AT_TYPE, IN_LENGTH, IN_BODY = range(4)
# and in its WebSocket framing
FRAME_LOST, IN_HTTP, IN_FRAME_HEADER, IN_FRAME = range(4)

# One direction of a connection
_STREAM = layout(
    length="i4",  # the message's Remaining Length
    left="i4",  # bytes of its body yet to come
    phase="i2",
    first_byte="i2",
    length_bytes="i2",
    certain="?",  # in step ever since the connection's first byte
    awaits_connect="?",
    sound_topic="i8",  # the hash of the last topic that was checked
    hold=HOLD,
)
_WEBSOCKET = layout(
    left="i8", mask="i8", header_size="i2", phase="i2", carries_data="?", header=("u1", 14)
)
CONNECTION = layout(
    version="i2",  # 3, 4 or 5; 0 if unknown
    has_begun="?",
    is_not_mqtt="?",
    over_websocket="?",
    streams=(_STREAM, 2),
    websockets=(_WEBSOCKET, 2),
)

# One message. What it lacks, or what was not captured, is -1.
MESSAGE = layout(
    time="i8",
    ends=ENDS,
    topic_hash="i8",
    credentials="i8",  # a keyed hash of the user name and password
    topic=SPAN,  # of a subscription: every filter, each followed by a zero byte
    client_id=SPAN,
    user_name=SPAN,
    password=SPAN,  # only until `sources/secrets` has read it
    password_at="i4",  # in the body
    user_hash="i8",  # 31 bits
    will_topic=SPAN,
    length="i4",
    payload_size="i4",
    packet_id="i4",
    keep_alive="i4",
    will_size="i4",
    filters="i4",
    side="i2",
    first_byte="i2",
    version="i2",
    name_size="i2",
    connect_flags="i2",
    ack_flags="i2",
    code="i2",  # of an acknowledgement; of a subscription, the first QoS asked for
    violation="i2",
)

# What only the exports need to know of a connection
TOTALS = layout(
    messages="i4",
    publishes="i4",
    published_bytes="i8",
    subscribes="i4",
    connects="i4",
    refusals="i4",
    violations="i4",
    user_hash="i4",
    repeated=("u1", 4),  # the start and end of the user name, and of the password, in the client id
    keep_alive="i4",  # This and the size hold one more than their value, so that 0 means unseen.
    version="i2",
    client_id_size="i2",
    client_id=("u1", MAX_CLIENT_ID),
)

_ALIAS = layout(key="i8", used="i8", size="i8", topic=("u1", MAX_ALIASED_TOPIC))
SHARED = layout(
    spare=CONNECTION,  # for a segment that is read alone
    alias_uses="i8",
    messages=(MESSAGE, MAX_BATCH_ROWS + (MAX_PAYLOAD + MAX_HELD_MESSAGE) // 2),
    unmasked=("u1", MAX_PAYLOAD),
    aliases=(_ALIAS, MAX_ALIASES + 1),  # the last stays blank
)
