-- Format 1. Times are UTC nanoseconds: of the traffic, unless a comment says "wall clock".

-- The newest revision of each incident. Narrow, so that a search reads little.
CREATE TABLE incidents (
    id TEXT NOT NULL PRIMARY KEY,
    revision INTEGER NOT NULL,
    status TEXT NOT NULL,
    kind TEXT NOT NULL,
    severity TEXT NOT NULL,
    start INTEGER NOT NULL,
    end INTEGER NOT NULL,
    detected_at INTEGER NOT NULL,
    device TEXT NOT NULL,
    search TEXT NOT NULL,  -- id, kind, summary, addresses, names and reasons, case-folded
    stored_at INTEGER NOT NULL,  -- wall clock, of this revision
    acknowledged_at INTEGER,  -- wall clock; cleared if the severity rises
    acknowledged_by TEXT,
    label TEXT  -- the kind of its standing label; null again if it outgrows 'normal'
);
CREATE INDEX incidents_by_start ON incidents (start, severity, status, kind, acknowledged_at, label);
CREATE INDEX incidents_by_status ON incidents (status, severity, acknowledged_at);
CREATE INDEX incidents_by_age ON incidents (stored_at);

CREATE TABLE incident_records (
    id TEXT NOT NULL PRIMARY KEY REFERENCES incidents ON DELETE CASCADE,
    record TEXT NOT NULL  -- JSON, as `--format jsonl` prints it
);

CREATE TABLE incident_addresses (
    id TEXT NOT NULL REFERENCES incidents ON DELETE CASCADE,
    address TEXT NOT NULL,  -- or a sensor's name
    role TEXT NOT NULL,  -- 'source' or 'target'
    PRIMARY KEY (id, address, role)
) WITHOUT ROWID;
CREATE INDEX incidents_by_address ON incident_addresses (address);

-- Each revision that `watch` reported, until every output has had it.
CREATE TABLE outbox (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    record TEXT NOT NULL,
    news INTEGER NOT NULL,  -- whether it opens or closes, or changes the kind or the severity
    stored_at INTEGER NOT NULL  -- wall clock
);

CREATE TABLE deliveries (
    output TEXT NOT NULL PRIMARY KEY,
    position INTEGER NOT NULL  -- in the outbox, of the last revision that this output has had
);

CREATE TABLE devices (
    address TEXT NOT NULL PRIMARY KEY,
    name TEXT NOT NULL,
    first_seen INTEGER,
    last_seen INTEGER,
    known INTEGER NOT NULL,  -- whether the model has a baseline for it
    usual TEXT NOT NULL,  -- this and the rest: JSON
    peers TEXT NOT NULL,
    topics TEXT NOT NULL,
    client_ids TEXT NOT NULL
);

-- What a device sent and received in each minute and each hour. The address '' is the whole site.
CREATE TABLE traffic (
    span INTEGER NOT NULL,  -- seconds: 60 or 3600
    address TEXT NOT NULL,
    start INTEGER NOT NULL,
    packets INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    connections INTEGER NOT NULL,  -- new ones
    publishes INTEGER NOT NULL,
    PRIMARY KEY (span, address, start)
) WITHOUT ROWID;

-- The seconds since the epoch that `traffic` has counted, so that none is counted twice.
CREATE TABLE counted_ticks (first INTEGER PRIMARY KEY, last INTEGER NOT NULL);

CREATE TABLE models (
    version INTEGER PRIMARY KEY AUTOINCREMENT,
    created_at INTEGER NOT NULL,  -- wall clock
    origin TEXT NOT NULL,  -- in words
    sha256 TEXT NOT NULL UNIQUE,
    description TEXT NOT NULL,  -- JSON, as `inspect --json` prints it
    file BLOB NOT NULL
);

-- Times when the sensor could not see, or could not deliver.
CREATE TABLE notices (
    cause TEXT NOT NULL,
    since INTEGER NOT NULL,  -- wall clock
    until INTEGER,  -- wall clock; null while it lasts
    text TEXT NOT NULL,
    PRIMARY KEY (cause, since)
);

-- Single values as JSON: 'health', 'model'.
CREATE TABLE facts (name TEXT NOT NULL PRIMARY KEY, value TEXT NOT NULL);

-- What `watch` resumes from: its state and its place in the input, as arrays and JSON.
CREATE TABLE checkpoint (only INTEGER PRIMARY KEY CHECK (only = 1), state BLOB NOT NULL);

-- The analyst's answers. Rows are never deleted.
CREATE TABLE labels (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    answer INTEGER NOT NULL,  -- shared by the labels that one answer gave
    incident TEXT NOT NULL,
    kind TEXT NOT NULL,  -- 'normal', or a kind of attack
    device TEXT NOT NULL,
    author TEXT NOT NULL,
    created INTEGER NOT NULL,  -- wall clock
    expires INTEGER,
    undone INTEGER,  -- wall clock
    undone_by TEXT,
    evidence TEXT NOT NULL  -- JSON: device, features, reasons, summary
);
CREATE INDEX labels_by_incident ON labels (incident, undone);
CREATE INDEX labels_by_answer ON labels (answer);
CREATE INDEX labels_undone ON labels (undone) WHERE undone IS NOT NULL;
