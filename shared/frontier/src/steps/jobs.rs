use indexmap::IndexSet;
use mosey_model::job::{Job, JobSpec, Rules, StoppedBy};
use mosey_model::task::{PackedTask, Task, seen_mark};
use mosey_model::{Domain, JobId, Origin, Shard, Time, Token};
use serde::{Deserialize, Serialize, Serializer};

#[derive(Clone, Debug, Serialize)]
pub struct CreateJob {
    pub job: JobId,
    pub rules: Rules,
    /// The `JobSpec`, as JSON.
    pub spec: String,
}

impl CreateJob {
    pub fn new(job: JobId, spec: &JobSpec) -> Self {
        Self { job, rules: spec.into(), spec: serde_json::to_string(spec).expect("a spec is plain data") }
    }
}

/// Starts a retired job's next round, as `CreateJob` starts a job. It is `Closed` if the job is not retired,
/// or has had that round.
#[derive(Clone, Debug, Serialize)]
pub struct Reopen {
    /// With the counts of the records that stay.
    pub job: Job,
    pub spec: String,
    /// The tier whose `max_jobs` binds it, if its own tenant asks.
    pub tier: Option<String>,
    /// Tells this step, sent again, from a rival's. Embedded mode has no rivals.
    pub opener: Token,
}

/// Also keeps the intake from lapsing, so it is sent empty while the input is silent.
#[derive(Clone, Debug, Serialize)]
pub struct AddSeeds {
    pub job: JobId,
    /// That of the `Reopen`, after one. The intake of another round, or of a rival, is `Closed`.
    pub opener: Option<Token>,
    /// Counts from 1.
    pub batch: u64,
    pub seeds: Admission,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Intake {
    Open,
    /// The job was cancelled, or its intake lapsed.
    Closed,
    /// Redis is near its memory limit, and took nothing.
    Full,
    /// The job's waiting URLs are still on their way to the store. It took nothing, and will soon.
    Later,
    /// An earlier batch is missing: Redis has lost its last writes.
    Gap,
    /// Its tenant has as many unfinished jobs as the tier allows.
    TooManyJobs,
}

/// URLs offered to a job, after the rest has been added.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Admission {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub anchors: Vec<String>,
    /// The marks of URLs that an incremental job leaves alone, and when each was last fetched.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub known: Vec<(String, Time)>,
    /// URLs that settled in an earlier round.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub seen: Vec<Seen>,
    #[serde(serialize_with = "in_columns")]
    pub candidates: Vec<Candidate>,
    /// The candidate is a redirect's target, which costs a tenant nothing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_redirect: bool,
    /// Seeds for a part, which come after the list has given the job all of its `max_pages`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_beyond_limit: bool,
    /// Links for other shards, each a packed `Parcel`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parcels: Vec<(Shard, String)>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Seen {
    pub mark: String,
    /// Set if it counts against that domain's limit.
    pub domain: Option<Domain>,
    /// Where it redirects to, as `NoteRedirect::target` names it.
    pub target: Option<String>,
}

impl Admission {
    pub(crate) fn is_empty(&self) -> bool {
        let Self { anchors, known, seen, candidates, parcels, is_redirect: _, is_beyond_limit: _ } = self;
        anchors.len() + known.len() + seen.len() + candidates.len() + parcels.len() == 0
    }

    pub fn weight(&self) -> usize {
        let mut scale = Scale::default();
        self.candidates.iter().for_each(|candidate| scale.add(candidate));
        self.anchors.len() + self.known.len() / 4 + self.seen.len() / 2 + self.parcels.len() + scale.weight()
    }
}

/// Weighs candidates that are admitted together. Each queue that they join costs as much as several of them.
#[derive(Default)]
pub struct Scale {
    urls: usize,
    origins: foldhash::HashSet<Origin>,
}

impl Scale {
    pub fn add(&mut self, candidate: &Candidate) {
        self.urls += candidate.weight();
        self.origins.insert(candidate.origin.clone());
    }

    pub fn weight(&self) -> usize {
        self.urls + 3 * self.origins.len()
    }
}

#[derive(Clone, Debug)]
pub struct Candidate {
    pub mark: String,
    pub domain: Domain,
    pub origin: Origin,
    pub rank: u32,
    pub task: PackedTask,
    /// The limits on pages pass it over.
    pub is_uncounted: bool,
    /// A known URL is admitted if it was fetched before this.
    pub changed: Time,
    /// The job must have one of these anchors, unless there are none.
    pub needs: Vec<String>,
}

impl Candidate {
    pub fn new(task: &Task, needs: Vec<String>) -> Self {
        Self {
            mark: seen_mark(&task.url),
            domain: Domain::of(&task.url),
            origin: Origin::of(&task.url),
            rank: task.depth,
            task: task.pack(),
            is_uncounted: Self::is_uncounted(task),
            changed: task.changed,
            needs,
        }
    }

    pub fn is_uncounted(task: &Task) -> bool {
        task.hops > 0 || task.role().is_aside()
    }

    /// Of its task and its anchors.
    pub fn bytes(&self) -> usize {
        self.task.bytes() + self.needs.iter().map(String::len).sum::<usize>()
    }

    pub fn weight(&self) -> usize {
        1 + self.needs.len() / 4 + self.task.0.len() / 1024
    }
}

/// See `queues.lua`.
pub fn queue_name(rank: u32, origin: &Origin) -> String {
    format!("{rank} {origin}")
}

/// A queue's item for a URL that has never had a ticket. The task is all but its first character.
pub fn new_item(task: &str) -> String {
    ["0", task].concat()
}

/// As columns, with what candidates share said once: a table for each would be most of Lua's work in
/// admitting them. See `admission.lua`.
pub(super) fn in_columns<S: Serializer>(candidates: &[Candidate], to: S) -> Result<S::Ok, S::Error> {
    if candidates.is_empty() {
        return to.serialize_none();
    }
    let mut kinds = IndexSet::<_, foldhash::fast::RandomState>::default();
    let mut kind_of = Vec::new();
    for Candidate { domain, origin, rank, is_uncounted, changed, needs, .. } in candidates {
        let needs = Some(needs).filter(|needs| !needs.is_empty());
        kind_of.push(1 + kinds.insert_full((domain, origin, rank, is_uncounted, changed, needs)).0);
    }
    let kinds = kinds.into_iter().map(|(domain, origin, rank, is_uncounted, changed, needs)| {
        (domain, queue_name(*rank, origin), rank, is_uncounted, changed, needs)
    });
    let marks = candidates.iter().map(|candidate| &candidate.mark);
    let items = candidates.iter().map(|candidate| new_item(&candidate.task.0));
    (Vec::from_iter(marks), Vec::from_iter(items), kind_of, Vec::from_iter(kinds)).serialize(to)
}

/// Ends the intake. A job that follows links starts only now, when its whole scope is known.
#[derive(Clone, Debug, Serialize)]
pub struct Seal {
    pub job: JobId,
    /// As in `AddSeeds`.
    pub opener: Option<Token>,
    pub stopped_by: Option<StoppedBy>,
    /// How many batches of seeds each part was given.
    pub batches: Vec<(Shard, u64)>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Control {
    pub job: JobId,
    pub order: JobOrder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum JobOrder {
    Pause,
    Resume,
    Cancel,
}

#[derive(Clone, Debug, Serialize)]
pub struct ReadJob {
    pub job: JobId,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct JobReport {
    pub now: Time,
    pub job: Job,
    pub retries: Vec<Retries>,
    pub holds: Vec<Hold>,
    /// It renders pages, and no live worker can.
    #[serde(default)]
    pub lacks_browser: bool,
    /// Those whose parts the report lacks.
    #[serde(default)]
    pub shards_down: Vec<Shard>,
}

impl JobReport {
    /// With nothing that it waits for.
    pub fn of(job: Job, now: Time) -> Self {
        Self {
            now,
            job,
            retries: Vec::new(),
            holds: Vec::new(),
            lacks_browser: false,
            shards_down: Vec::new(),
        }
    }

    /// As it was at its end.
    pub fn of_ended(job: Job) -> Self {
        let ended = job.ended.unwrap_or_default();
        Self::of(job, ended)
    }
}

/// A job's URLs that wait for another try after the same kind of failure.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Retries {
    pub cause: String,
    pub count: u64,
    pub next: Time,
}

/// Why a whole domain or origin gets no requests for now.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Hold {
    pub subject: String,
    pub cause: String,
    pub ends: Time,
}

impl Hold {
    pub const BY_OPERATOR: &str = "operator";
    /// It lasts until the probe has its answer.
    pub const BY_PROBE: &str = "probe";
    pub const BY_STRAIN: &str = "strain";
    pub const BY_CRAWL_DELAY: &str = "crawl_delay";
}

#[derive(Clone, Debug, Serialize)]
pub struct ReadSpec {
    pub job: JobId,
}

/// The jobs that have not been retired, newest first, a chunk at a time.
#[derive(Clone, Debug, Serialize)]
pub struct ListJobs {
    pub before: Option<JobId>,
}

#[derive(Clone, Debug, Serialize)]
pub struct HasAnchor {
    pub job: JobId,
    pub anchor: String,
}

/// Up to a file's worth of the records that are not yet in the store.
#[derive(Clone, Debug, Serialize)]
pub struct ReadRecords {
    pub job: JobId,
    /// By default `counts.archived`. There are no lines if the store has this one.
    pub from: Option<u64>,
}

/// The script gives its fields in this order.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Records {
    pub job: Job,
    /// When Redis last restarted. After another restart, other records may have these numbers.
    pub epoch: Time,
    pub lines: Vec<String>,
}

/// Drops the records below number `upto`, which the store now has. It does nothing in another round or
/// epoch than they were read in.
#[derive(Clone, Debug, Serialize)]
pub struct MarkArchived {
    pub job: JobId,
    pub round: u32,
    /// Tells a round from an abandoned one of the same number.
    pub created: Time,
    pub epoch: Time,
    pub upto: u64,
}

impl MarkArchived {
    pub fn of(job: &Job, epoch: Time, upto: u64) -> Self {
        Self { job: job.id.clone(), round: job.round, created: job.created, epoch, upto }
    }
}

/// Removes a piece of an ended job, unless it has ended anew since the caller stored its summary.
#[derive(Clone, Debug, Serialize)]
pub struct Retire {
    pub job: JobId,
    pub round: u32,
    pub ended: Option<Time>,
    pub epoch: Time,
}

impl Retire {
    pub fn of(job: &Job, epoch: Time) -> Self {
        Self { job: job.id.clone(), round: job.round, ended: job.ended, epoch }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Retired {
    /// Only its summary is left, which expires.
    Wholly,
    InPart,
    /// It has not ended as the caller saw it, or the store lacks records.
    NotYet,
}

/// Removes what is left of a retired job. The reply is false if the job is not retired, and stays.
#[derive(Clone, Debug, Serialize)]
pub struct Forget {
    pub job: JobId,
}

/// From now on a URL whose record would point into one of these WARC files goes back to its queue. The reply
/// is the epoch, as a claim's.
#[derive(Clone, Debug, Serialize)]
pub struct Condemn {
    pub files: Vec<String>,
}
