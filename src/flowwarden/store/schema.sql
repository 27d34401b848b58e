-- Format 3. Times are UTC nanoseconds: of the traffic, unless a comment says "wall clock".
-- It must run on SQLite 3.34.

-- Every column named `site` holds one of these numbers, so that a site can get its name later.
CREATE TABLE sites (number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
INSERT INTO sites VALUES (1, '');

-- The newest revision of each incident. Narrow, so that a search reads little.
CREATE TABLE incidents (
    id TEXT NOT NULL PRIMARY KEY,
    site INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    status TEXT NOT NULL,
    kind TEXT NOT NULL,
    detector_kind TEXT,  -- where `kind` is a name that labels taught
    cause TEXT NOT NULL DEFAULT '',  -- with kind and severity, what makes incidents alike
    critical INTEGER NOT NULL DEFAULT 0,
    severity TEXT NOT NULL,
    start INTEGER NOT NULL,
    end INTEGER NOT NULL,
    detected_at INTEGER NOT NULL,
    device TEXT NOT NULL,
    search TEXT NOT NULL,  -- id, summary, addresses, names and reasons, case-folded
    stored_at INTEGER NOT NULL,  -- wall clock, of this revision
    acknowledged_at INTEGER,  -- wall clock; cleared if the severity rises
    acknowledged_by TEXT,
    label TEXT,  -- the kind of its standing label; null again if it outgrows 'normal'
    fingerprint INTEGER  -- of the second of traffic in which a `scan` found it
);
CREATE INDEX incidents_by_start ON incidents
    (start, end, site, severity, status, kind, acknowledged_at, label);
CREATE INDEX incidents_waiting ON incidents
    (severity, critical, start, end, site, acknowledged_at, label, kind, cause)
    WHERE acknowledged_at IS NULL AND label IS NOT 'normal';
CREATE INDEX incidents_by_cause ON incidents
    (site, severity, kind, cause, label, critical, start, end, acknowledged_at)
    WHERE acknowledged_at IS NULL AND label IS NOT 'normal';
CREATE INDEX incidents_acknowledged ON incidents (acknowledged_at, site, start, end)
    WHERE acknowledged_at IS NOT NULL;
CREATE INDEX incidents_renamed ON incidents (site, kind) WHERE detector_kind IS NOT NULL;
CREATE INDEX incidents_by_status ON incidents (status, severity, acknowledged_at);
CREATE INDEX incidents_by_age ON incidents (stored_at);

CREATE TABLE incident_records (
    id TEXT NOT NULL PRIMARY KEY REFERENCES incidents ON DELETE CASCADE,
    record TEXT NOT NULL  -- JSON, as `--format jsonl` prints it
);

-- The packets themselves are in evidence/ID.pcapng.
CREATE TABLE incident_packets (
    id TEXT NOT NULL PRIMARY KEY REFERENCES incidents ON DELETE CASCADE,
    absence TEXT NOT NULL,  -- why there is no file, and then the rest is NULL; else ''
    bytes INTEGER,
    count INTEGER,
    first INTEGER,
    last INTEGER,
    is_whole INTEGER,
    is_sampled INTEGER
);

CREATE TABLE incident_addresses (
    id TEXT NOT NULL REFERENCES incidents ON DELETE CASCADE,
    address TEXT NOT NULL,  -- or a sensor's name
    role TEXT NOT NULL,  -- 'source' or 'target'
    PRIMARY KEY (id, address, role)
) WITHOUT ROWID;
CREATE INDEX incidents_by_address ON incident_addresses (address);

-- The incidents that a later scan found again under another id, which a hub may still hold.
CREATE TABLE replacements (
    earlier TEXT NOT NULL PRIMARY KEY,
    incident TEXT NOT NULL REFERENCES incidents ON DELETE CASCADE
) WITHOUT ROWID;
CREATE INDEX replacements_by_incident ON replacements (incident);

CREATE TABLE notes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    incident TEXT NOT NULL,
    author TEXT NOT NULL,
    created INTEGER NOT NULL,  -- wall clock
    text TEXT NOT NULL
);
CREATE INDEX notes_by_incident ON notes (incident);

-- Each revision that `watch` reported, until every output has had it.
CREATE TABLE outbox (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    record TEXT NOT NULL,
    news INTEGER NOT NULL,  -- whether it opens, closes, or has a new kind, severity or party
    stored_at INTEGER NOT NULL  -- wall clock
);

CREATE TABLE announcements (
    id TEXT NOT NULL PRIMARY KEY REFERENCES incidents ON DELETE CASCADE,
    revision INTEGER NOT NULL,  -- the latest that was put in the outbox
    told TEXT NOT NULL  -- JSON: its status, kind and severity, and the parties so far
);

CREATE TABLE deliveries (
    output TEXT NOT NULL PRIMARY KEY,
    position INTEGER NOT NULL  -- in the outbox, of the last revision that this output has had
);

CREATE TABLE devices (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    site INTEGER NOT NULL,
    id TEXT NOT NULL,  -- the judge's
    address TEXT NOT NULL,  -- the latest
    name TEXT NOT NULL DEFAULT '',
    mac TEXT NOT NULL DEFAULT '',
    vlan INTEGER,
    role TEXT NOT NULL DEFAULT '',  -- from the site file
    stated TEXT NOT NULL DEFAULT '{}',  -- JSON: the model, firmware, ... that it gave on the wire
    first_seen INTEGER,
    last_seen INTEGER,
    known INTEGER NOT NULL DEFAULT 0,  -- whether a model had a baseline for it
    usual TEXT NOT NULL DEFAULT '[]',  -- JSON: that baseline
    protocols TEXT NOT NULL DEFAULT '[]',  -- JSON: those that its conversations may not name
    checksum INTEGER,  -- of the row that the judge last gave
    UNIQUE (site, id)
);

CREATE TABLE device_addresses (
    device INTEGER NOT NULL REFERENCES devices ON DELETE CASCADE,
    address TEXT NOT NULL,
    first_seen INTEGER,
    last_seen INTEGER,
    PRIMARY KEY (device, address)
) WITHOUT ROWID;
CREATE INDEX devices_by_address ON device_addresses (address);

-- In the next three tables, the times are null for what a model knows but no traffic has shown.
CREATE TABLE habits (
    device INTEGER NOT NULL REFERENCES devices ON DELETE CASCADE,
    sort TEXT NOT NULL,  -- such as 'topic' or 'client_id'
    name TEXT NOT NULL,
    first_seen INTEGER,
    last_seen INTEGER,
    learned INTEGER NOT NULL,
    PRIMARY KEY (device, sort, name)
) WITHOUT ROWID;

CREATE TABLE conversations (
    device INTEGER NOT NULL REFERENCES devices ON DELETE CASCADE,
    direction TEXT NOT NULL,  -- 'out' where the device is the client, else 'in'
    peer TEXT NOT NULL,  -- an address, a domain or a network
    protocol TEXT NOT NULL,
    port INTEGER NOT NULL,
    service TEXT NOT NULL,
    answered INTEGER NOT NULL,
    first_seen INTEGER,
    last_seen INTEGER,
    learned INTEGER NOT NULL,
    PRIMARY KEY (device, direction, peer, protocol, port)
) WITHOUT ROWID;

CREATE TABLE operations (
    device INTEGER NOT NULL REFERENCES devices ON DELETE CASCADE,
    direction TEXT NOT NULL,
    peer TEXT NOT NULL,
    protocol TEXT NOT NULL,
    operation TEXT NOT NULL,
    object TEXT NOT NULL,
    effect TEXT NOT NULL,
    first_seen INTEGER,
    last_seen INTEGER,
    learned INTEGER NOT NULL,
    PRIMARY KEY (device, direction, peer, protocol, operation, object)
) WITHOUT ROWID;

-- What a device exchanged with each address on each service, over all the time stored.
CREATE TABLE links (
    device INTEGER NOT NULL REFERENCES devices ON DELETE CASCADE,
    direction TEXT NOT NULL,
    address TEXT NOT NULL,
    protocol INTEGER NOT NULL,
    port INTEGER NOT NULL,  -- the server's; 0 for a protocol without ports
    name TEXT NOT NULL,  -- that DNS, TLS or HTTP gave for an outside server, or ''
    packets INTEGER NOT NULL,  -- both ways
    bytes INTEGER NOT NULL,
    answered INTEGER NOT NULL,
    first_seen INTEGER NOT NULL,
    last_seen INTEGER NOT NULL,
    PRIMARY KEY (device, direction, address, protocol, port)
) WITHOUT ROWID;

-- Likewise, what it published on each MQTT topic.
CREATE TABLE topics (
    device INTEGER NOT NULL REFERENCES devices ON DELETE CASCADE,
    topic TEXT NOT NULL,
    messages INTEGER NOT NULL,
    bytes INTEGER NOT NULL,  -- of their bodies
    first_seen INTEGER NOT NULL,
    last_seen INTEGER NOT NULL,
    PRIMARY KEY (device, topic)
) WITHOUT ROWID;

-- What a device sent and received in each minute and each hour. Device 0 is the whole site.
CREATE TABLE traffic (
    site INTEGER NOT NULL,
    span INTEGER NOT NULL,  -- seconds: 60 or 3600
    device INTEGER NOT NULL,
    start INTEGER NOT NULL,
    packets INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    connections INTEGER NOT NULL,  -- new ones
    publishes INTEGER NOT NULL,
    peak_packets INTEGER,  -- in an hour's busiest minute
    peak_connections INTEGER,
    sent INTEGER,  -- in how many flows' seconds the device itself sent; null if that is not known
    PRIMARY KEY (site, span, device, start)
) WITHOUT ROWID;

-- The seconds of traffic that are counted above, so that none is counted twice.
CREATE TABLE counted_seconds (
    site INTEGER NOT NULL,
    minute INTEGER NOT NULL,  -- since the epoch
    fingerprints BLOB NOT NULL,  -- 32 bits each; see fingerprints.py
    PRIMARY KEY (site, minute)
) WITHOUT ROWID;

CREATE TABLE models (
    version INTEGER PRIMARY KEY AUTOINCREMENT,
    site INTEGER NOT NULL,
    created_at INTEGER NOT NULL,  -- wall clock
    origin TEXT NOT NULL,  -- in words
    sha256 TEXT NOT NULL,
    changes TEXT NOT NULL DEFAULT '[]',  -- JSON: sentences on how it differs from the one before
    description TEXT NOT NULL,  -- JSON, as `inspect --json` prints it
    file BLOB NOT NULL,
    UNIQUE (site, sha256)
);

-- Times when the sensor could not see, could not deliver, or did not run.
CREATE TABLE notices (
    site INTEGER NOT NULL,
    cause TEXT NOT NULL,
    since INTEGER NOT NULL,  -- wall clock
    until INTEGER,  -- wall clock; null while it lasts
    text TEXT NOT NULL,
    PRIMARY KEY (site, cause, since)
);

-- Single values as JSON: 'health', 'model'.
CREATE TABLE facts (
    site INTEGER NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (site, name)
);

-- What `watch` resumes from: its state and its place in the input, as arrays and JSON.
CREATE TABLE checkpoint (site INTEGER PRIMARY KEY, state BLOB NOT NULL);

-- The analyst's answers. Rows are never deleted.
CREATE TABLE labels (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    site INTEGER NOT NULL,
    answer INTEGER NOT NULL,  -- shared by the labels that one answer gave
    incident TEXT NOT NULL,
    kind TEXT NOT NULL,  -- 'normal', or a kind of attack
    device TEXT NOT NULL,
    author TEXT NOT NULL,
    created INTEGER NOT NULL,  -- wall clock
    expires INTEGER,
    undone INTEGER,  -- wall clock
    undone_by TEXT,
    -- 'the site' or 'the hub', if it came over their link, so that its author is only their word.
    given_from TEXT,
    undone_from TEXT,
    evidence TEXT NOT NULL  -- JSON: device, features, reasons, summary
);
CREATE INDEX labels_by_incident ON labels (incident, undone);
CREATE INDEX labels_by_answer ON labels (answer);
CREATE INDEX labels_by_time ON labels (created);
CREATE INDEX labels_undone ON labels (undone) WHERE undone IS NOT NULL;

-- Addresses that were blocked, or that wait for someone to approve a block. Times: wall clock.
CREATE TABLE blocks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    blocker TEXT NOT NULL,
    address TEXT NOT NULL,
    incident TEXT NOT NULL,
    summary TEXT NOT NULL,
    state TEXT NOT NULL,
    why TEXT NOT NULL,
    seconds INTEGER NOT NULL,
    created INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    decided INTEGER,
    decided_by TEXT,
    approved INTEGER,  -- kept when it is lifted later
    approved_by TEXT,
    declined INTEGER NOT NULL DEFAULT 0  -- whether it was lifted while it waited
);
CREATE INDEX blocks_by_address ON blocks (address, blocker, expires);

-- What the site file's allow rules kept from being reported.
CREATE TABLE excuses (
    rule TEXT NOT NULL,
    kind TEXT NOT NULL,
    source TEXT NOT NULL,
    start INTEGER NOT NULL,
    end INTEGER NOT NULL,
    target TEXT NOT NULL,
    PRIMARY KEY (rule, kind, source, start)
) WITHOUT ROWID;

CREATE TABLE accounts (
    name TEXT NOT NULL PRIMARY KEY,
    role TEXT NOT NULL,
    sites TEXT NOT NULL,  -- JSON: their names, or null for all
    password TEXT,  -- its argon2 hash; null for an account of OpenID Connect
    subject TEXT,  -- the provider's id of the person, from the first sign-in
    removed INTEGER NOT NULL DEFAULT 0
);

-- Sessions and API tokens. Times: wall clock.
CREATE TABLE credentials (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest TEXT NOT NULL UNIQUE,  -- SHA-256 of the token
    sort TEXT NOT NULL,  -- 'session' or 'token'
    account TEXT NOT NULL,
    purpose TEXT NOT NULL,
    created INTEGER NOT NULL,
    expires INTEGER NOT NULL
);

-- Who did what, besides labels. Rows are never deleted.
CREATE TABLE audit (
    time INTEGER NOT NULL,  -- wall clock
    author TEXT NOT NULL,
    site INTEGER,  -- null for what concerns the whole console
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    incident TEXT NOT NULL
);
CREATE TRIGGER audit_notes AFTER INSERT ON notes BEGIN
    INSERT INTO audit SELECT NEW.created, NEW.author, site, 'wrote a note', substr(NEW.text, 1, 200),
        id FROM incidents WHERE id = NEW.incident; END;
CREATE TRIGGER audit_blocks AFTER UPDATE OF state ON blocks WHEN NEW.state != OLD.state BEGIN
    INSERT INTO audit VALUES (NEW.decided, NEW.decided_by,
        (SELECT site FROM incidents WHERE id = NEW.incident),
        iif(NEW.state = 'active', 'approved', iif(OLD.state = 'active', 'lifted', 'declined'))
        || ' a block', NEW.address, NEW.incident); END;

-- At a hub: the sites that report to it.
CREATE TABLE site_links (
    site INTEGER PRIMARY KEY,
    key TEXT UNIQUE,  -- its SHA-256; null once it is revoked
    serial INTEGER NOT NULL DEFAULT 0,  -- how many parcels of changes it has taken from the site
    bytes INTEGER NOT NULL DEFAULT 0,  -- the sum of the site's rows in `mirrored`
    heard_at INTEGER,  -- wall clock, of `health`
    health TEXT,  -- JSON
    refused_at INTEGER,  -- wall clock
    refusal TEXT  -- the latest, in words
);

-- At a hub: each item that it holds for a site.
CREATE TABLE mirrored (
    site INTEGER NOT NULL,
    sort TEXT NOT NULL,  -- 'incident', 'packets', 'device' or 'traffic'
    key TEXT NOT NULL,  -- the site's
    bytes INTEGER NOT NULL,
    value TEXT,  -- an incident's id here
    PRIMARY KEY (site, sort, key)
) WITHOUT ROWID;
CREATE INDEX mirrored_incidents ON mirrored (value) WHERE sort = 'incident';

-- At a hub: what its sites have not yet confirmed.
CREATE TABLE decisions (
    position INTEGER PRIMARY KEY,
    id TEXT NOT NULL DEFAULT (hex(randomblob(12))),  -- never reused, even after a restored backup
    site INTEGER NOT NULL,
    incident TEXT NOT NULL,
    body TEXT NOT NULL  -- JSON
);
CREATE INDEX decisions_by_site ON decisions (site, incident);
CREATE TRIGGER queue_labels AFTER INSERT ON labels BEGIN
    INSERT INTO decisions (site, incident, body) SELECT site, NEW.incident,
        json_object('sort', 'label', 'created', NEW.created)
        FROM site_links WHERE site = NEW.site; END;
CREATE TRIGGER queue_undone_labels AFTER UPDATE OF undone ON labels BEGIN
    INSERT INTO decisions (site, incident, body) SELECT site, NEW.incident,
        json_object('sort', 'label', 'created', NEW.created)
        FROM site_links WHERE site = NEW.site; END;
CREATE TRIGGER queue_acknowledgements AFTER UPDATE OF acknowledged_at ON incidents BEGIN
    INSERT INTO decisions (site, incident, body) SELECT site, NEW.id,
        json_object('sort', 'acknowledgement', 'severity', NEW.severity,
            'at', NEW.acknowledged_at, 'by', NEW.acknowledged_by)
        FROM site_links WHERE site = NEW.site; END;

-- At a site with a hub: the outbox of items that changed since the hub confirmed them.
-- hub/unsent.py makes the triggers that fill it.
CREATE TABLE unsent (
    position INTEGER PRIMARY KEY,
    site INTEGER NOT NULL,
    sort TEXT NOT NULL,
    key TEXT NOT NULL,
    version INTEGER NOT NULL DEFAULT 0,  -- rises if it changes again while it waits
    UNIQUE (sort, key)
);
CREATE INDEX unsent_in_order ON unsent (sort);
