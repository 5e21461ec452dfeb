//! The steps that a back end offers. Each is atomic, bounded, and safe to run twice.
//!
//! - `jobs`: a job's intake, control and status, and moving its records to the store.
//! - `tickets`: dispatch, claim and settle.
//! - `permits`: the budget, a site's health and its robots.txt.
//! - `fleet`: live processes, and the state of domains.
//! - `orders`: what an operator has ordered for domains and keys.
//! - `insight`: the journal of requests, the load, and where a URL is.
//! - `tenants`: the API's keys, quotas and webhooks. Only Redis has these.

mod fleet;
mod insight;
mod jobs;
mod orders;
mod permits;
mod tenants;
mod tickets;

use serde::Serialize;

pub use self::{fleet::*, insight::*, jobs::*, orders::*, permits::*, tenants::*, tickets::*};
use crate::job::Job;
use crate::{JobId, Time};

pub trait Step: Into<Request> {
    type Reply;

    fn unwrap(reply: Reply) -> Option<Self::Reply>;
}

macro_rules! steps {
    ($($step:ident -> $reply:ty,)*) => {
        #[derive(Clone, Debug, Serialize)]
        pub enum Request {
            $($step($step),)*
        }

        #[derive(Clone, Debug, PartialEq)]
        pub enum Reply {
            $($step($reply),)*
        }

        impl Request {
            pub(super) fn read_reply(&self, packed: &[u8]) -> Result<Reply, rmp_serde::decode::Error> {
                match self {
                    $(Self::$step(_) => rmp_serde::from_slice(packed).map(Reply::$step),)*
                }
            }

            pub(super) fn apply(&self, to: &mut super::sqlite::Tx<'_>) -> rusqlite::Result<Reply> {
                match self {
                    $(Self::$step(step) => super::sqlite::Apply::apply(step, to).map(Reply::$step),)*
                }
            }
        }

        $(
            impl From<$step> for Request {
                fn from(step: $step) -> Self {
                    Self::$step(step)
                }
            }

            impl Step for $step {
                type Reply = $reply;

                fn unwrap(reply: Reply) -> Option<$reply> {
                    match reply {
                        Reply::$step(reply) => Some(reply),
                        _ => None,
                    }
                }
            }
        )*
    };
}

steps! {
    CreateJob -> Intake,
    Reopen -> Intake,
    AddSeeds -> Intake,
    Seal -> Option<Job>,
    Control -> Option<Job>,
    ReadJob -> Option<JobReport>,
    ReadSpec -> Option<String>,
    ListJobs -> Vec<Job>,
    HasAnchor -> bool,
    ReadRecords -> Option<Records>,
    MarkArchived -> (),
    Retire -> Retired,
    Forget -> bool,
    Condemn -> Time,
    Dispatch -> Dispatched,
    Claim -> Option<Claimed>,
    Renew -> (),
    ReadCache -> Option<String>,
    CacheChange -> (),
    Sift -> Vec<usize>,
    NoteRedirect -> bool,
    AddLinks -> Option<OutOfScope>,
    Settle -> Option<OutOfScope>,
    Requeue -> (),
    Sweep -> Swept,
    Acquire -> Acquired,
    Release -> Released,
    SetEase -> (),
    ReadRobots -> RobotsState,
    SaveRobots -> (),
    Join -> Joined,
    Beat -> bool,
    ReadFleet -> Fleet,
    ReadDurability -> Option<Durability>,
    Command -> DomainReport,
    ReadOrderState -> OrderState,
    ApplyOrders -> bool,
    EndRestore -> (),
    ReadDomain -> DomainReport,
    ListDomains -> Vec<DomainReport>,
    ReadJournal -> Journal,
    TrimJournal -> (),
    ReadLoad -> Load,
    ReadOrigin -> OriginReport,
    HasSeen -> bool,
    Search -> Searched,
    SetTiers -> (),
    HasTier -> bool,
    Unflag -> bool,
    ReadKeys -> Vec<ApiKey>,
    ListKeys -> Vec<KeyReport>,
    ListOwnJobs -> Vec<JobId>,
    Decide -> Decision,
    HoldCall -> (),
    Lend -> Decision,
    ReadLoan -> Option<Loan>,
    EndLoan -> (),
    TakeWebhooks -> Vec<Announcement>,
    EndWebhook -> (),
}

impl Request {
    /// Roughly its cost, in URLs admitted.
    pub(super) fn weight(&self) -> usize {
        match self {
            Self::AddSeeds(AddSeeds { seeds: admission, .. })
            | Self::AddLinks(AddLinks { links: admission, .. })
            | Self::Settle(Settle { links: admission, .. }) => 8 + admission.weight(),
            Self::Sift(sift) => 8 + sift.candidates.iter().map(Candidate::weight).sum::<usize>(),
            Self::ApplyOrders(ApplyOrders { entry, .. }) => 4 + 2 * (entry.domains.len() + entry.keys.len()),
            Self::Renew(renew) => renew.tickets.len(),
            Self::Dispatch(_)
            | Self::Reopen(_)
            | Self::Condemn(_)
            | Self::Retire(_)
            | Self::ListDomains(_)
            | Self::ListKeys(_)
            | Self::ReadJournal(_)
            | Self::Search(_) => 500,
            _ => 4,
        }
    }

    pub(super) fn lane(&self) -> Lane {
        match self {
            Self::Acquire(_) | Self::Release(_) | Self::SetEase(_) | Self::Renew(_) | Self::Beat(_) => {
                Lane::Urgent
            }
            Self::Lend(_) => Lane::Urgent,
            Self::Decide(_) | Self::HoldCall(_) => Lane::Door,
            _ => Lane::Ordinary,
        }
    }
}

/// Each has batches of its own.
pub(super) enum Lane {
    /// A late permit is void, and a late release idles a slot.
    Urgent,
    Ordinary,
    /// A flood of API requests must not hold up the others.
    Door,
}
