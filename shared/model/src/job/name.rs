//! How a user means a job.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::JobId;
use crate::text::is_word;

const PREVIOUS: &str = "previous";

/// In lower case, since it becomes a folder's name on file systems that ignore case too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobName(String);

#[derive(Clone, Debug, PartialEq)]
pub enum JobRef {
    Id(JobId),
    /// Its newest job.
    Name(JobName),
}

/// The job that another is compared with.
#[derive(Clone, Debug, PartialEq)]
pub enum Earlier {
    Job(JobRef),
    /// The last of the same name that started before it, and is done.
    Previous,
}

impl FromStr for JobName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if !is_word(text, "_-") {
            Err("a name is up to 64 letters, digits, `_` and `-`")
        } else if text.eq_ignore_ascii_case(PREVIOUS) || text.parse::<JobId>().is_ok() {
            Err("a name can be neither a job's id nor `previous`")
        } else {
            Ok(Self(text.to_ascii_lowercase()))
        }
    }
}

impl fmt::Display for JobName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl FromStr for JobRef {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = |_| text.trim().parse().map(Self::Name);
        text.parse()
            .map(Self::Id)
            .or_else(name)
            .or(Err("not a job id, as `crawl` and `enqueue` print it, nor a job's name"))
    }
}

impl FromStr for Earlier {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.eq_ignore_ascii_case(PREVIOUS) { Ok(Self::Previous) } else { text.parse().map(Self::Job) }
    }
}
