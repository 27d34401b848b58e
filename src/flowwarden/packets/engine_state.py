"""All that the third stage remembers, as one record, so that a kernel needs one pointer to it.

Memory that is never touched costs nothing, so a quiet network uses a few megabytes of this.
"""

from flowwarden.packets import packet_limits
from flowwarden.packets.packet import CLIENT, ENDS, SERVER, layout
from flowwarden.records import ACTIVITY, EVENT, MAX_TICK_ROWS

# Each flow is in one queue, in order of deadline. A full table evicts from them in this order.
UNPROVEN, ENDED, LINGERING, DATAGRAMS, ESTABLISHED = range(5)
QUEUES = 5  # The first slots are the queues' own heads, so slot 0 also means "no flow".
SLOTS = QUEUES + packet_limits.MAX_FLOWS
BUCKETS = packet_limits.MAX_FLOWS

# What a flow has shown. Shift the first four left by the side that did.
SENT = 1  # anything but a reset
SENT_SYN = 4
SENT_MORE = 16  # an ACK that is not a SYN's
SENT_FIN = 64  # A reset counts for both sides.
FINISHED = SENT_FIN << CLIENT | SENT_FIN << SERVER
SENT_DATA, HAS_SESSION, HIDDEN = 256, 512, 1024
WAITS = 2048  # Segments wait for earlier bytes. Shift it left by their side.
EITHER_WAITS = WAITS << CLIENT | WAITS << SERVER
HAS_UNREAD = 8192  # A message could not be read.
SYN_IN_DOUBT = 16384  # A SYN came while it was open, and may be stray or begin another connection.

UNSEEN = -1  # the VLANs of a side that has sent nothing

# A flow's reader, unless it is a protocol's index among the engine's readers
UNDECIDED, NOT_READ = 0, -1

FLOW = layout(
    ends=ENDS,  # from the client
    vlans=("i4", 2),  # of each side
    protocol="i2",
    shown="i2",
    next_in_bucket="i4",  # or next free slot
    slot="i4",
    deadline="i8",  # the tick at which it expires
    row="i8",  # its latest activity row, counted from 1 over the whole run
    start="i8",
    serial="i8",
    packets="i8",
    first_seq=("i4", 2),  # of each side's first byte of payload
    bucket="i4",
    variant="i4",  # 0, or if it is filed with its VLANs, one more than those
    marks="i1",
    service="i1",
    application="u1",
    queue="i1",
    reader="i1",
    unclaimed="i1",  # segments that no protocol took
)
_LINK = layout(older="i4", newer="i4")

HOLD = layout(at="i8", size="i4", room="i4")  # `at` is counted over all the bytes ever held
_FRAMER = layout(
    hold=HOLD,
    size="i4",  # of the message that is held
    left="i4",  # bytes of it yet to come
    header_size="i1",
    is_guess="?",  # The message follows stray bytes, so it may be none.
    header=("u1", packet_limits.MAX_HEADER),
)
_RUN = layout(start="i4", size="i4")  # of sequence numbers
_STREAM = layout(
    holes=(_RUN, packet_limits.MAX_HOLES),
    skipped=_RUN,  # a gap that was passed though the receiver had not acknowledged it
    backlog="i4",  # while it WAITS
    put_back_size="u1",
    put_back=("u1", packet_limits.MAX_PUT_BACK),
)
# Where a stream's next byte stands
IN_STEP, AT_START, AFTER_PUT_BACK, AFTER_UNKNOWN = range(4)
# What reading a flow's payload needs. Of its seven cache lines, the first are used most.
SESSION = layout(
    next_seq=("i4", 2),
    has_seq=("i1", 2),
    positions=("i1", 2),
    declined="i8",  # a bit for each reader that will not have it
    state=layout(bytes=("u1", packet_limits.MAX_PROTOCOL_STATE)),
    framers=layout(sides=(_FRAMER, 2)),
    streams=(_STREAM, 2),
    last_echo="i8",  # of a ping: the hash of its data
)
_LAST_SEGMENT = layout(serial="i8", seq="i4", size="i4", bytes=("u1", packet_limits.COMPARED_BYTES))

# The segments of one stream that wait for earlier bytes
_BACKLOG = layout(
    slot="i8",
    serial="i8",
    side="i8",
    deadline="i8",
    ack="i8",  # the receiver's latest since they began to wait, if `has_ack`
    has_ack="?",
    is_overdue="?",
    count="i8",
    segments=(
        layout(time="i8", seq="i4", size="i4", hold=HOLD),
        packet_limits.MAX_WAITING_SEGMENTS,
    ),
)

UNKNOWN_GAP = 1 << 30  # longer than any message
# What is new in the packet in hand
_SEGMENT_IN_HAND = layout(
    sender="i8",  # of a datagram: the MAC addresses of its frame, or 0
    receiver="i8",
    slot="i8",  # of its flow; 0 once it has been read
    side="i8",
    application="i8",  # the flow's, before it
    seq="i8",
    declined="i8",
    at="i8",
    end="i8",
    gap="i8",
    snapped="i8",
    opens="?",
    alone="?",
    is_cut="?",  # by the snap length
    is_copy="?",  # Its bytes are in the engine's `copied`, and not in the packet's buffer.
    follows_put_back="?",
    is_garbled="?",  # A plant's protocol found a message in it that it could not read.
)
# The same, for one reader to work through
_PIECE = layout(
    at="i8",
    end="i8",
    size="i8",  # of the message or datagram, as it was sent
    gap="i8",  # bytes not captured just before it
    snapped="i8",  # and just after
    opens="?",  # It begins its side of the connection.
    alone="?",  # It is out of order: nothing leads up to it, and nothing will follow.
)

# A protocol, as the kernels see it
_READER = layout(
    read="i8",  # the address of its code, once that is loaded
    measure="i8",
    state_size="i8",
    shared_start="i8",
    shared_end="i8",
    gaps="i8",  # runs of its bytes that the capture lacks
    encrypted_flows="i8",
    stripped_flows="i8",  # whose payload was cut by the snap length
    unread_messages="i8",
    alike="i8",  # the next reader with the same `measure`, in a circle
    title_size="i8",
    title=("u1", 32),
    application="u1",
    service="i1",
    has_kernels="?",
    measures_datagrams="?",
    measures_with_state="?",
    is_industrial="?",
    reads_close="?",
)
NO_BYTE, BYTE_MAY_FOLLOW = 256, 257  # in place of a byte past a segment's end
_RECOGNITION = layout(
    bytes=("i8", (packet_limits.OPENING_BYTES, 258)),  # the openings that fit a value in a place
    senders=("i8", (2, 2, 2)),  # and those that fit: is TCP, the side, is the first
    loose="i8",  # the openings that begin with any byte at all
    owners=("i1", packet_limits.MAX_OPENINGS),
    ports=("i1", (2, 1 << 16)),  # the readers of UDP's, and of TCP's
    ethertypes=("i1", 1 << 16),
    tls_ports=("i1", 1 << 16),
)

SPAN = layout(start="i4", size="i4")  # of the text
# One TCP packet, with the first message that it completed.
SEGMENT = layout(
    tick="i8",
    time="i8",
    ends=ENDS,
    serial="i8",
    gap="i8",
    size="i4",
    first_message="i4",
    messages="i4",
    flags="i2",
    side="i2",
)

_SIDE = layout(packets="i8", bytes="i8", payload="i8", squares="f8", smallest="i4", largest="i4")
# The first event of a flow that names a server, and what answered it
_FIRST_NAME = layout(
    text_hash="i8", text=SPAN, detail=SPAN, questions="i4", code="i4", rcode="i2", kind="i2"
)
_FLOW_TEXTS = layout(
    text=("u1", packet_limits.MAX_FLOW_TEXT), detail=("u1", packet_limits.MAX_FLOW_TEXT)
)
# What only exports and trained detectors need to know of a flow.
STATISTICS = layout(
    next_snapshot="i8",  # the first tick in which a packet asks for one
    copied_packets="i8",  # as of its last copy
    first="i8",
    last="i8",
    sides=(_SIDE, 2),
    shortest_gap="i8",
    longest_gap="i8",
    gap_sum="i8",
    gap_squares="f8",
    flags=("i8", 6),  # packets with FIN, SYN, RST, PSH, ACK and URG
    first_name=_FIRST_NAME,
    totals_of="i8",  # the application that keeps its own totals in the following bytes
    totals=("u1", 176),
)
FINISHED_FLOW = layout(flow=FLOW, statistics=STATISTICS, tick="i8")

COUNTERS = layout(
    flows="i8",  # ever opened
    evicted_flows="i8",
    one_sided_flows="i8",  # TCP connections that went on with only one direction in sight
    late_packets="i8",
    clock_jumps="i8",
    dropped_events="i8",
    unread_flows="i8",  # of protocols that are only named
)

# What a run is for
DETECTING, EXPORTING_FLOWS, EXPORTING_MESSAGES, EXPORTING_SEGMENTS = range(4)

# Output is handed over once it reaches these sizes; one packet can add much more.
MAX_BATCH_ROWS = 1 << 15
MAX_BATCH_TEXT = 1 << 23
MAX_TICK_EVENTS = MAX_TICK_ROWS + packet_limits.MAX_PACKET_EVENTS
MAX_TICK_TEXT = 4 * MAX_BATCH_TEXT
SPARE_ROWS = 8  # fetched ahead of the one being written
_ROWS = MAX_BATCH_ROWS + MAX_TICK_ROWS + 2 * SPARE_ROWS

_FILL = layout(rows="i8", events="i8", text="i8")
# Each is indexed by a hash, and the latest entry wins.
_NEIGHBOURS = layout(
    questions=(layout(key="i8", time="i8", mac="i8"), packet_limits.MAX_NEIGHBOURS),
    aimed=(layout(key="i8", time="i8", high="i8", low="i8"), packet_limits.MAX_NEIGHBOURS),
    repeaters=("i8", 64),  # MAC addresses that have copied another's request
    next_hops=(layout(key="i8", mac="i8"), packet_limits.MAX_NEIGHBOURS),
)

ENGINE = layout(
    flows=(FLOW, SLOTS),  # first, so that each begins a cache line
    sessions=(SESSION, SLOTS),
    shared=("u1", packet_limits.SHARED_BYTES),
    purpose="i8",
    keeps_bodies="?",
    has_statistics="?",
    keeps_flows="?",
    keeps_segments="?",
    keeps_messages="?",
    running="?",  # the clock has been set
    batch_rows="i8",
    seed="i8",
    secret_key="i8",  # for hashes of passwords
    tick="i8",
    settled_tick="i8",  # the open tick, once all that expires in it is gone; else -1
    now="i8",  # the packet's time, but never before the open tick
    packet_time="i8",
    latest="i8",  # of any packet since the clock was set
    watermark="i8",
    filled=_FILL,
    sealed=_FILL,  # how much of it belongs to complete ticks
    rows_taken="i8",
    flow_count="i8",  # in `finished`
    segment_count="i8",
    has_segment_row="?",  # for the packet in hand
    snapshots_asked="i8",
    snapshots_made="i8",
    message_count="i8",
    shares_ends="?",  # flows have been seen that differ only in their VLANs
    slots_used="i8",
    free_slot="i8",
    queue_sizes=("i8", QUEUES),
    held_total="i8",
    counters=COUNTERS,
    reader="i8",  # the one that is running
    wants_kernels="?",  # It cannot run until they are loaded.
    is_tracked="?",  # the packet in hand
    closing_slot="i8",  # of the flow that it closes, until its protocol has been told; else 0
    closing_side="i8",
    due_backlog="i8",  # 0, or one more than the index of one whose segments may now be read
    oldest_backlog="i8",  # These two count the backlogs, which are a ring in order of deadline.
    next_backlog="i8",
    segment=_SEGMENT_IN_HAND,
    piece=_PIECE,
    spare_framer=_FRAMER,  # for a segment that is read alone
    readers=(_READER, packet_limits.MAX_PROTOCOLS + 1),
    recognition=_RECOGNITION,
    frame_sources=layout(tick="i8", count="i8", told=("i8", packet_limits.MAX_FRAME_SOURCES)),
    neighbours=_NEIGHBOURS,
    probers=(layout(key="i8", tick="i8", probes="i8"), packet_limits.MAX_PROBERS),
    buckets=(layout(first="i4"), BUCKETS),
    links=(_LINK, SLOTS),
    held=("u1", packet_limits.HELD_BYTES),
    copied=("u1", packet_limits.MAX_PAYLOAD),
    backlogs=(_BACKLOG, packet_limits.MAX_WAITING_STREAMS),
    last_segments=(layout(sides=(_LAST_SEGMENT, 2)), SLOTS),
    doubted_seqs=("i4", SLOTS),  # with SYN_IN_DOUBT: the number that would follow that SYN
    rows=(ACTIVITY, _ROWS),
    events=(EVENT, MAX_BATCH_ROWS + MAX_TICK_EVENTS + 2 * SPARE_ROWS),
    text=("u1", MAX_BATCH_TEXT + MAX_TICK_TEXT + packet_limits.MAX_PAYLOAD),
    segments=(SEGMENT, MAX_BATCH_ROWS + SPARE_ROWS),
    finished=(FINISHED_FLOW, MAX_BATCH_ROWS + SPARE_ROWS),
    snapshots=(layout(tick="i8", serial="i8", slot="i8"), packet_limits.MAX_FLOWS),  # a ring
    statistics=(STATISTICS, SLOTS),
    flow_texts=(_FLOW_TEXTS, SLOTS),
)
