-- Times are microseconds since the Unix epoch. Values of type BLOB are MessagePack maps.

-- Small records that are read and written whole: `meta`, `job:<id>`, `gate:<id>`, `site:<origin>`
-- and `domain:<domain>`.
CREATE TABLE cells (name TEXT PRIMARY KEY, value BLOB NOT NULL, expires INTEGER) WITHOUT ROWID;
CREATE TABLE robots (origin TEXT PRIMARY KEY, body TEXT NOT NULL, expires INTEGER NOT NULL);
CREATE TABLE cache (key TEXT PRIMARY KEY, entry TEXT NOT NULL, expires INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE condemned (file TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE plans (domain TEXT PRIMARY KEY, plan BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE ordered (domain TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE members (
    id TEXT PRIMARY KEY, is_worker INTEGER, capacity INTEGER, lapses INTEGER, renders INTEGER
) WITHOUT ROWID;
CREATE TABLE holds (
    domain TEXT, subject TEXT, cause TEXT, ends INTEGER, PRIMARY KEY (domain, subject, cause)
) WITHOUT ROWID;
CREATE TABLE journal (number INTEGER PRIMARY KEY, entry BLOB NOT NULL);

-- Jobs that have not been retired.
CREATE TABLE jobs (
    id TEXT PRIMARY KEY, spec TEXT NOT NULL, intake_lapses INTEGER, to_archive INTEGER NOT NULL, time_ends INTEGER
);
-- `kind` is 0 for a seen URL, 1 for an anchor, and 2 for a domain or origin that has answered.
CREATE TABLE marks (job TEXT, kind INTEGER, mark TEXT, PRIMARY KEY (job, kind, mark)) WITHOUT ROWID;
-- The URLs that an incremental job leaves alone.
CREATE TABLE known (job TEXT, mark TEXT, fetched INTEGER, PRIMARY KEY (job, mark)) WITHOUT ROWID;
CREATE TABLE redirects (job TEXT, mark TEXT, target TEXT, PRIMARY KEY (job, mark)) WITHOUT ROWID;
-- Pages for each domain, of a job that limits them.
CREATE TABLE taken (job TEXT, domain TEXT, count INTEGER, PRIMARY KEY (job, domain)) WITHOUT ROWID;
CREATE TABLE unsettled (job TEXT, domain TEXT, count INTEGER, PRIMARY KEY (job, domain)) WITHOUT ROWID;
CREATE TABLE records (job TEXT, number INTEGER, line TEXT NOT NULL, PRIMARY KEY (job, number));

-- One job's URLs with the same origin and rank. `parked` is its place among the lines that wait
-- for their origin.
CREATE TABLE lines (
    id INTEGER PRIMARY KEY, job TEXT, domain TEXT, origin TEXT, rank INTEGER, parked INTEGER,
    UNIQUE (job, origin, rank)
);
CREATE INDEX open_lines ON lines (job, domain, rank, origin) WHERE parked IS NULL;
CREATE INDEX parked_lines ON lines (origin, parked) WHERE parked IS NOT NULL;
-- A URL that has had a ticket returns with a place below zero.
CREATE TABLE waiting (line INTEGER, place INTEGER, lost INTEGER, task TEXT, PRIMARY KEY (line, place)) WITHOUT ROWID;
CREATE TABLE retries (
    due INTEGER, cause TEXT, job TEXT, domain TEXT, origin TEXT, rank INTEGER, lost INTEGER, task TEXT
);
CREATE INDEX retries_by_time ON retries (due);
CREATE INDEX retries_by_job ON retries (job, cause, due);
-- `kind` is that of its work, if it holds a place.
CREATE TABLE tickets (
    id TEXT PRIMARY KEY, lapses INTEGER, claimant TEXT,
    job TEXT, domain TEXT, origin TEXT, rank INTEGER, lost INTEGER, task TEXT, kind TEXT
) WITHOUT ROWID;

CREATE TABLE ready (domain TEXT PRIMARY KEY, due INTEGER) WITHOUT ROWID;
CREATE INDEX ready_by_time ON ready (due, domain);
CREATE TABLE turns (domain TEXT, job TEXT, priority INTEGER, turn INTEGER, PRIMARY KEY (domain, job)) WITHOUT ROWID;
-- The domains that wait for one of the workers' places, by the kind of their work and their job.
CREATE TABLE awaiting_place (
    kind TEXT, job TEXT, domain TEXT, since INTEGER, PRIMARY KEY (kind, job, domain)
) WITHOUT ROWID;
CREATE INDEX awaiting_place_by_time ON awaiting_place (kind, job, since, domain);
-- When each of those jobs last had a turn. With no job, when its kind did.
CREATE TABLE last_turns (kind TEXT, job TEXT, turn INTEGER, PRIMARY KEY (kind, job)) WITHOUT ROWID;
-- A sleeper is a job or an origin.
CREATE TABLE naps (domain TEXT, sleeper TEXT, ends INTEGER, PRIMARY KEY (domain, sleeper)) WITHOUT ROWID;
CREATE TABLE cookies (job TEXT, domain TEXT, name TEXT, cookie TEXT, UNIQUE (job, domain, name));
-- URLs with no queue, of a job that was cancelled or is out of time.
CREATE TABLE leftovers (job TEXT, mark TEXT, task TEXT, UNIQUE (job, mark));
