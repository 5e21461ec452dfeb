//! The one record that each URL of a job ends with.

use std::fmt;
use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::task::{Meta, Role, Task, mark_of, seen_mark};
use crate::{Domain, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Fetched,
    Unchanged,
    Cached,
    Skipped,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Robots,
    PrivateAddress,
    NoContact,
    Blocked,
    TooLarge,
    Paywall,
    Trap,
    MaxTime,
    PersonalData,
    RobotsUnreachable,
    TooManyRedirects,
    RedirectLoop,
    Timeout,
    Connection,
    Dns,
    Tls,
    ServerError,
    Refused,
    BadReply,
    Render,
    WorkerLost,
}

impl Reason {
    /// A rule skips a URL; anything else fails it.
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Robots
            | Self::PrivateAddress
            | Self::NoContact
            | Self::Blocked
            | Self::TooLarge
            | Self::Trap
            | Self::MaxTime
            | Self::Paywall
            | Self::PersonalData => Outcome::Skipped,
            _ => Outcome::Failed,
        }
    }
}

impl Outcome {
    pub const ALL: [Self; 5] = [Self::Fetched, Self::Unchanged, Self::Cached, Self::Skipped, Self::Failed];

    /// The record is of a reply from the site, new or stored.
    pub fn has_reply(self) -> bool {
        matches!(self, Self::Fetched | Self::Unchanged | Self::Cached)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Fetched => "fetched",
            Self::Unchanged => "unchanged",
            Self::Cached => "cached",
            Self::Skipped => "skipped",
            Self::Failed => "failed",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// In the `detail` of a page whose links were left alone.
pub const SAYS_NOFOLLOW: &str = "its links were not followed: it says nofollow";

/// In the `detail` of a redirect whose target has no record.
pub const NOT_FOLLOWED: &str = "the redirect was not followed";

/// What a record lacks of its page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Partial {
    /// What is stored is not all of the page: it is half rendered, or its picture was cut. Links may be missing too.
    Body,
    /// The body is whole, but not all of the URLs that it names were offered to the job.
    Links,
}

/// Where in a WARC file a reply lies: one gzip member. A rendered page has more, for what the browser made of it and loaded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct WarcLocation {
    pub file: String,
    pub offset: u64,
    pub length: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Record {
    pub url: String,
    pub outcome: Outcome,
    pub status: Option<u16>,
    pub reason: Option<Reason>,
    /// The reason in words, for people.
    pub detail: Option<String>,
    pub attempts: u32,
    #[schema(value_type = String)]
    pub domain: Domain,
    /// Of the server that replied. Null if none did, or if a proxy chose it.
    #[serde(default)]
    #[schema(value_type = Option<String>)]
    pub address: Option<IpAddr>,
    pub depth: u32,
    pub role: Role,
    pub referrer: Option<String>,
    pub location: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub fetched_at: Option<Timestamp>,
    pub duration_ms: Option<u64>,
    pub content_type: Option<String>,
    pub size: Option<u64>,
    pub digest: Option<String>,
    pub title: Option<String>,
    /// Personal data was taken out of the reply.
    pub redacted: bool,
    /// Absent if the page is whole. `detail` says what is missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partial: Option<Partial>,
    pub warc: Option<WarcLocation>,
    pub trace_id: Option<String>,
    #[schema(value_type = Option<Object>)]
    pub meta: Option<Meta>,
}

impl Record {
    /// That of its URL.
    pub fn seen_mark(&self) -> String {
        self.url.parse().map_or_else(|_| mark_of(&self.url), |url| seen_mark(&url))
    }

    /// A fetched URL's record, with nothing yet known of the reply.
    pub fn of(task: &Task, domain: Domain) -> Self {
        Self {
            url: task.url.to_string(),
            outcome: Outcome::Fetched,
            status: task.status,
            reason: None,
            detail: None,
            attempts: task.attempts,
            domain,
            address: None,
            depth: task.depth,
            role: task.role(),
            referrer: task.referrer(),
            location: None,
            fetched_at: None,
            duration_ms: None,
            content_type: None,
            size: None,
            digest: None,
            title: None,
            redacted: false,
            partial: None,
            warc: None,
            trace_id: None,
            meta: task.meta.clone(),
        }
    }

    /// Its URL, to be asked for afresh.
    pub fn task_again(&self) -> Option<Task> {
        let url = self.url.parse().ok()?;
        let task = match self.referrer.as_ref().and_then(|page| page.parse().ok()) {
            Some(page) => Task::seed(page).lead_to(url),
            None => Task::seed(url),
        };
        Some(Task {
            depth: self.depth,
            role: Some(self.role),
            changed: Time::NEVER,
            meta: self.meta.clone(),
            ..task
        })
    }

    /// It has a reply with a 2xx status, which was asked for to be read.
    pub fn is_page(&self) -> bool {
        self.outcome.has_reply() && matches!(self.status, Some(200..300)) && self.role != Role::Checked
    }

    /// A seed that the user gave: the target of a seed's redirect has that role too.
    pub fn is_given_seed(&self) -> bool {
        self.role == Role::Seed && self.referrer.is_none()
    }

    pub fn ended_by(self, reason: Reason, detail: impl Into<String>) -> Self {
        Self { outcome: reason.outcome(), reason: Some(reason), detail: Some(detail.into()), ..self }
    }
}
