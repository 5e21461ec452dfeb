-- A job that slept until a browser was free is woken, and then waits for a place.
UPDATE naps SET ends = 0 WHERE (domain, sleeper) IN (SELECT domain, job FROM browser_line);
UPDATE ready SET due = 0 WHERE domain IN (SELECT domain FROM browser_line);
DROP TABLE browser_line;
DROP TABLE rendering;
ALTER TABLE tickets ADD COLUMN kind TEXT;
CREATE TABLE awaiting_place (
    kind TEXT, job TEXT, domain TEXT, since INTEGER, PRIMARY KEY (kind, job, domain)
) WITHOUT ROWID;
CREATE INDEX awaiting_place_by_time ON awaiting_place (kind, job, since, domain);
CREATE TABLE last_turns (kind TEXT, job TEXT, turn INTEGER, PRIMARY KEY (kind, job)) WITHOUT ROWID;
CREATE TABLE cookies (job TEXT, domain TEXT, name TEXT, cookie TEXT, UNIQUE (job, domain, name));
CREATE TABLE leftovers (job TEXT, mark TEXT, task TEXT, UNIQUE (job, mark));
