//! What goes on without a command: schedules, streams, and the results that are owed to a queue. They lie only in
//! the store, so they outlive Redis's data.

use std::time::Duration;

use mosey_model::fault::read_versioned;
use mosey_model::job::{JobName, JobSpec};
use mosey_model::task::{Meta, PackedTask};
use mosey_model::{Fault, JobId, Time, Token};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::store::{FORMAT, Store, to_json};

/// A kind of file. Each is `FOLDER/NAMESPACE/NAME.json`.
pub trait Standing: Serialize + DeserializeOwned {
    const FOLDER: &str;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub cron: String,
    pub timezone: String,
    pub keep: Option<Duration>,
    pub created: Time,
    pub spec: JobSpec,
}

/// Of the schedule of the same name. They are read only when a run starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seeds {
    pub tasks: Vec<PackedTask>,
}

/// Its name is its schedule's, a dot and its number. Only one scheduler can create that file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub job: JobId,
    pub at: Time,
    /// Its job has all of its seeds. Until then any scheduler sees to that.
    pub is_started: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    pub spec: JobSpec,
    /// As `export` takes them.
    pub body: Option<String>,
    pub fields: Vec<String>,
}

/// A job whose records are owed to the results exchange.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Feed {
    pub job: JobId,
    pub round: u32,
    /// How far they have been published.
    pub cursor: Option<String>,
    /// Of the URLs up to there, in any order.
    pub checksum: u64,
    /// Set if the job is for a stream's messages.
    pub batch: Option<Batch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub name: JobName,
    /// As it was, so that the messages are answered even if it is deleted.
    pub stream: Stream,
    pub messages: Vec<Order>,
}

/// One of a stream's messages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// Or else why it cannot be fetched.
    pub url: Result<String, String>,
    pub meta: Option<Meta>,
    pub correlation_id: Option<String>,
}

impl Feed {
    pub fn of_job(job: JobId, round: u32) -> Self {
        Self { job, round, cursor: None, checksum: 0, batch: None }
    }

    /// For a job's own.
    pub fn name_for(job: &JobId, round: u32) -> String {
        format!("{job}.{round}")
    }

    /// For a batch, which the scheduler that took it sees to for as long as it lives.
    pub fn name_of_batch(job: &JobId, scheduler: &Token) -> String {
        format!("{job}.{scheduler}")
    }
}

macro_rules! folders {
    ($($kind:ty => $folder:literal),*) => {$(
        impl Standing for $kind {
            const FOLDER: &str = $folder;
        }
    )*};
}

folders!(Schedule => "schedules", Seeds => "schedule-seeds", Run => "schedule-runs", Stream => "streams", Feed => "feeds");

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    content: T,
}

fn file_of<T: Standing>(namespace: &str, name: &str) -> String {
    format!("{}/{namespace}/{name}.json", T::FOLDER)
}

impl Store {
    /// Sorted.
    pub async fn defined<T: Standing>(&self, namespace: &str) -> Result<Vec<String>, Fault> {
        let files = self.list(&format!("{}/{namespace}", T::FOLDER)).await?;
        Ok(files
            .iter()
            .filter_map(|file| file.strip_suffix(".json"))
            .filter(|name| !name.starts_with('.'))
            .map(String::from)
            .collect())
    }

    pub async fn definition<T: Standing>(&self, namespace: &str, name: &str) -> Result<Option<T>, Fault> {
        let file = file_of::<T>(namespace, name);
        let read =
            |json: Vec<u8>| read_versioned::<Stored<T>>(&format!("{file} in the store"), &json, FORMAT);
        Ok(self.get(&file).await?.map(read).transpose()?.map(|stored| stored.content))
    }

    /// False if another has the name.
    pub async fn define<T: Standing>(&self, namespace: &str, name: &str, content: &T) -> Result<bool, Fault> {
        self.put_once(&file_of::<T>(namespace, name), to_json(&Stored { version: FORMAT, content })).await
    }

    pub async fn redefine<T: Standing>(&self, namespace: &str, name: &str, content: &T) -> Result<(), Fault> {
        self.put(&file_of::<T>(namespace, name), to_json(&Stored { version: FORMAT, content })).await
    }

    pub async fn undefine<T: Standing>(&self, namespace: &str, name: &str) -> Result<(), Fault> {
        self.remove(&file_of::<T>(namespace, name)).await
    }
}
