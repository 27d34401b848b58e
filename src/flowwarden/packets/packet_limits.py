"""Every bound on the engine's memory and patience. The docs explain what happens past each."""

MAX_FRAME = 1 << 20  # bytes captured of one packet
MAX_BLOCK = 1 << 24  # bytes of one pcapng block
MAX_INTERFACES = 4096  # in one pcapng section
MAX_HEADERS = 32  # decoded in one packet
MAX_TUNNELS = 4  # inside one another
MAX_PAYLOAD = 1 << 18  # bytes read of one packet's payload

MAX_DATAGRAMS = 4096  # fragmented ones that are reassembled at a time
MAX_DATAGRAM_BYTES = 1 << 14  # kept of each
MAX_EARLY_FRAGMENTS = 64  # waiting for their datagram's first, or firsts waiting for the rest
DATAGRAM_SECONDS = 30

MAX_FLOWS = 1 << 19
MAX_UNPROVEN_FLOWS = 1 << 17  # unanswered or half-open
IDLE_SECONDS = 120
LINGERING_IDLE_SECONDS = 3600  # TCP that is half closed, or seen midstream from one side
ESTABLISHED_IDLE_SECONDS = 6 * 3600  # also the longest silence that is not a jump of the clock
MAX_PROBERS = 4096  # senders that may be probing from a server's port
SNAPSHOT_DELAY = 3  # seconds from a packet to the copy of its flow that a trained detector judges
SNAPSHOT_EVERY = 60  # seconds, at most, until a busy flow is copied again
LATE_SECONDS = 5  # time that goes back further has jumped

MAX_FRAME_SOURCES = 4096  # that are told of in one tick, and remembered as told
MAX_NEIGHBOURS = 4096  # of each: recent ARP questions, unasked answers and next hops
MAX_UNREAD_SENDERS = 4096  # of frames that are not IP; past it, one is told of more often

MAX_PROTOCOLS = 62
MAX_ETHERTYPES = 16  # that are read, of all protocols together
MAX_OPENINGS = 63  # of all protocols together
OPENING_BYTES = 8
MAX_PUT_BACK = 11  # bytes that are too few to read, and are read again with the next
MAX_PROTOCOL_STATE = 192  # bytes for each flow
SHARED_BYTES = 1 << 26  # for the tables of all protocols together
MAX_UNCLAIMED_SEGMENTS = 16  # after which a flow that was seen from its start is left alone

MAX_TEXT = 1024  # bytes kept of a topic, name or body
MAX_FLOW_TEXT = 256  # bytes of a name, or of what goes with it, in a flow's exported row
MAX_PACKET_EVENTS = 1 << 17  # Past the events of a full tick, one packet may add so many.
MAX_HEADER = 30  # bytes that may be needed to measure a message
MAX_LINE = 512  # bytes read of a line of text
MAX_HELD_MESSAGE = 1 << 14  # bytes kept of a message that is split between segments
HELD_BYTES = 1 << 25  # for all split messages together
MAX_WAITING_SEGMENTS = 64  # of one side of a connection, for bytes that should come before them
MAX_WAITING_STREAMS = 4096  # that may begin to wait within `WAITING_SECONDS`
WAITING_SECONDS = 5  # longer than a first retransmission takes
MAX_HOLES = 4  # runs of bytes that were given up on, and are still read if they come
COMPARED_BYTES = 64  # of a plant protocol's last segment, to tell a retransmission from new data
MAX_RESYNC_BYTES = 300  # searched for a message's start after a gap
