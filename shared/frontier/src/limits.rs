//! The numbers that both back ends work by. In Lua each is `LIMIT.<name>`.

use std::time::Duration;

use mosey_model::time::micros;

macro_rules! limits {
    (
        spans { $($(#[$span_doc:meta])* $span:ident = $length:expr;)* }
        counts { $($(#[$count_doc:meta])* $count:ident = $number:expr;)* }
    ) => {
        $($(#[$span_doc])* pub const $span: Duration = $length;)*
        $($(#[$count_doc])* pub const $count: u32 = $number;)*

        /// By its name, with a span in microseconds.
        pub(crate) fn value(name: &str) -> Option<i64> {
            match name {
                $(stringify!($span) => Some(micros::count($span)),)*
                $(stringify!($count) => Some($count.into()),)*
                _ => None,
            }
        }
    };
}

limits! {
    spans {
        /// A ticket, a claim or a process lapses when it has not been heard of for this long.
        LAPSE = Duration::from_secs(10);
        /// A ticket counts against the workers' room until it has not been heard of for this long. A frozen
        /// worker is sent more than its own room, since a message may hold many tickets.
        SILENCE = Duration::from_secs(3);
        /// The same as `LAPSE`, for an `enqueue` that has not sealed its job.
        INTAKE_LAPSE = Duration::from_secs(20);
        /// A URL is dispatched when its domain could take it this soon.
        HORIZON = Duration::from_millis(900);
        /// A ticket with no permit yet counts against its domain for this long.
        PENDING = Duration::from_secs(2);
        /// How far ahead a token may be reserved.
        RESERVE = Duration::from_millis(100);
        /// A slot's lease outlasts the request's timeout by this.
        LEASE_GRACE = Duration::from_secs(1);
        /// When to look again at something whose wake-up might be lost with a worker.
        RECHECK = Duration::from_millis(500);
        /// In the turns for the workers' places, each place that is held counts as a turn that was this much later.
        PLACE = Duration::from_secs(60);
        /// An origin whose last page took less than this is quick.
        QUICK = Duration::from_secs(1);
        /// A domain that has tickets for all of its `HORIZON` is looked at again on a multiple of this, so that many
        /// share one dispatch.
        BEAT = Duration::from_millis(100);
        /// The least time between two calls of an address's domains, and how much later than a shared budget's moment
        /// a domain may have its token.
        TICK = Duration::from_millis(5);
        /// After a pause, a domain's budget climbs from a quarter to all of it in this time.
        RAMP = Duration::from_secs(10);
        /// The longest that a domain with an address to itself goes without asking the address's budget.
        ALONE = Duration::from_secs(10);
        /// How often a domain whose address is paused sees whether it still is.
        ADDRESS_RECHECK = Duration::from_secs(3);
        /// State that no longer limits anything is forgotten after this.
        IDLE = Duration::from_secs(60);
        /// Trouble that nobody has probed for this long is forgotten, and so is an ended job.
        MEMORY = Duration::from_secs(3600);
        /// With no scheduler to move it to the store, the journal is kept this long after its last entry.
        JOURNAL_LIFE = Duration::from_secs(24 * 3600);
        /// Longer than any delay. A block brings its domain's retries forward by this.
        RECALL = Duration::from_secs(32 * 24 * 3600);
        /// How long no record may come to point into a file that `gc` is removing.
        CONDEMNED = Duration::from_secs(24 * 3600);
        /// The longest that a request waits in a leaky bucket's queue.
        BUCKET_WAIT = Duration::from_secs(5);
        /// When a key with too many unfinished jobs is told to ask again.
        JOBS_RECHECK = Duration::from_secs(5);
        /// A key that spends half of a window's quota this soon is flagged.
        RUSH = Duration::from_secs(10);
        /// How long an `Idempotency-Key` is remembered.
        REPLAYS = Duration::from_secs(24 * 3600);
        /// How long a robots.txt is good for.
        ROBOTS_LIFE = Duration::from_secs(24 * 3600);
        /// The same while Redis is short of memory, so that the copies cannot fill what is left.
        BRIEF_ROBOTS_LIFE = Duration::from_secs(300);
        /// Redis can no longer lose a write that is this old.
        DURABLE = Duration::from_secs(60);
        /// Jobs that follow links wait this long in a Redis that is nearly full, and then take no more.
        BRIMMING = Duration::from_secs(600);
        /// A chore comes again after this, if its scheduler was lost or there has been no news.
        CHORE = Duration::from_secs(5);
        /// An overflow that is too small for a segment becomes one all the same, once it has been wanted for this long.
        OVERFLOW_WAIT = Duration::from_secs(5);
    }
    counts {
        /// Failures in a row that put a domain or an origin on probes.
        STRIKES = mosey_model::report::STRIKES;
        /// Lapsed claims that fail a URL.
        LOST_CLAIMS = 5;
        /// Tickets for one domain before the next domain gets its turn.
        VISIT = 32;
        /// A share takes no more places once it holds this many for each that is free: alone, 92% of them.
        HELD_FOR_EACH_FREE = 12;
        /// The load is estimated from this many shares, and this many domains of each of their first jobs.
        SAMPLED = 5;
        SAMPLED_JOBS = 20;
        /// Items that one step handles in one loop, so that no step holds the back end for long.
        CHUNK = 200;
        /// About as many domains as one `Retire` takes a job out of. Each costs several commands.
        RETIRED_DOMAINS = 32;
        /// Waiting URLs that one `Search` looks at.
        SEARCHED = 2000;
        /// Failed URLs that one batch writes to the journal.
        FAILURES_NOTED = 5;
        /// Records in each of a job's files but the last.
        RECORDS_IN_A_FILE = mosey_model::job::RecordLog::IN_A_FILE as u32;
        /// Events that may wait for one key's webhook, and be on their way to it.
        WEBHOOKS = 1000;
        WEBHOOKS_AT_ONCE = 4;
        /// The bytes of a job's cookies for one domain, and in Redis for all. New ones push out others.
        JAR_BYTES = 32 << 10;
        ALL_JAR_BYTES = 16 << 20;
        /// Redirects in a row.
        HOPS = 10;
        /// Offers of an API or a feed that a job keeps.
        OFFERS = mosey_model::job::Job::MOST_OFFERS as u32;
        /// Answers that make a window for judging an origin's strain, once they span a second.
        WINDOW = 10;
        /// Errors that end a window at once.
        WINDOW_ERRORS = 4;
        /// Hashes that Redis's cache index is spread over, so that one can expire or be dropped quickly.
        CACHE_HASHES = 1024;
        /// With these, a shard's index has up to 2 million entries. A new one then pushes out old ones by chance.
        IN_A_CACHE_HASH = 2000;
        /// A job's marks that are kept where they are quickest to look up. The rest take less memory.
        PLAIN_MARKS = 30_000;
        /// By default, the bytes of a shard's waiting URLs that stay in Redis, and the least that a job gets of them.
        WINDOW_BYTES = 16 << 20;
        LEAST_WINDOW_BYTES = 256 << 10;
        /// A part gets no tickets while it keeps this much for other shards, or this many links wait for `max_pages`.
        OUTBOX_BYTES = 64 << 20;
        HELD_LINKS = 20_000;
        /// A job waits while this many of its records have not reached the store.
        UNARCHIVED = 20_000;
    }
}
