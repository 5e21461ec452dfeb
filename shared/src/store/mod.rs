//! The store: bodies in WARC files, and the records and summaries of jobs.
//!
//! ```text
//! store.json                           the store's id and format version
//! fleets/<namespace>                   there once a namespace has used this store
//! warc/<uuid>.warc.gz                  replies, each a gzip member
//! open/<uuid>                          there while that WARC file is being written
//! jobs/<id>/records-<number>.jsonl.gz  1,000 records from that number on; the last file has fewer
//! jobs/<id>/retry-<round>-records-…    the same, after `mosey retry`
//! jobs/<id>/job.json                   the job's options and counts, once it has ended
//! incremental/<name>/<id>              there for each job of `--incremental <name>`
//! tenants/<digest>/<id>                there for each of a tenant's jobs that has ended
//! journal/<hour>/<time>-<n>.jsonl.gz   the permits granted and released, for `audit`
//! ```

mod folder;
mod housekeeping;
mod journal;
mod s3;

use std::io::{Read, Seek, Write};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

pub use self::journal::hour_of;
use crate::fault::read_versioned;
use crate::job::{Job, JobSpec};
use crate::keys::folder_of;
use crate::record::WarcLocation;
use crate::settings::StoreAddress;
use crate::{Fault, JobId};

const FORMAT: u32 = 1;
/// The most of a stored reply that is in memory at once.
pub const PIECE: u64 = 8 << 20;

/// Bytes that move from memory to a temporary file once they are many.
pub type Spool = SpooledTempFile;

pub fn spool() -> Spool {
    SpooledTempFile::new(256 << 10)
}

#[async_trait]
trait Objects: Send + Sync {
    /// Durable, and whole or not at all. Without `replace`, an object that exists stays.
    async fn put(&self, name: &str, bytes: Vec<u8>, replace: bool) -> std::io::Result<()>;

    async fn get(&self, name: &str, range: Option<Range<u64>>) -> std::io::Result<Option<Vec<u8>>>;

    /// The names of the objects and folders in a folder.
    async fn list(&self, name: &str) -> std::io::Result<Vec<String>>;

    /// In bytes, or 0 if it has gone.
    async fn size(&self, name: &str) -> std::io::Result<u64>;

    /// One that has gone already is no error.
    async fn remove(&self, name: &str) -> std::io::Result<()>;

    fn warc_writer(self: Arc<Self>) -> Box<dyn WarcWriter>;
}

#[async_trait]
pub trait WarcWriter: Send {
    /// Makes the gzip members durable, one after the other. Returns their file and the first one's offset.
    async fn commit(&mut self, members: &mut Vec<Spool>) -> std::io::Result<(String, u64)>;

    /// The least time from one commit to the next.
    fn interval(&self) -> Duration;
}

#[derive(Clone)]
pub struct Store {
    objects: Arc<dyn Objects>,
    address: StoreAddress,
}

#[derive(Serialize, Deserialize)]
struct Identity {
    version: u32,
    id: String,
}

/// What is kept of a job that has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    version: u32,
    pub spec: JobSpec,
    pub job: Job,
}

impl Store {
    /// Touches nothing yet.
    pub fn at(address: &StoreAddress) -> Result<Self, Fault> {
        let objects: Arc<dyn Objects> = match address {
            StoreAddress::Folder(path) => Arc::new(folder::Folder::new(path.clone())),
            StoreAddress::S3 { bucket, prefix } => Arc::new(
                s3::S3::new(bucket, prefix)
                    .map_err(|error| Fault::Fatal(format!("cannot use {address}: {error}")))?,
            ),
        };
        Ok(Self { objects, address: address.clone() })
    }

    pub fn address(&self) -> &StoreAddress {
        &self.address
    }

    pub fn fault(&self, error: std::io::Error) -> Fault {
        Fault::Unavailable(format!("cannot use the store at {}: {error}", self.address))
    }

    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, Fault> {
        self.objects.get(name, None).await.map_err(|error| self.fault(error))
    }

    async fn put(&self, name: &str, bytes: Vec<u8>, replace: bool) -> Result<(), Fault> {
        self.objects.put(name, bytes, replace).await.map_err(|error| self.fault(error))
    }

    /// Sorted.
    async fn list(&self, folder: &str) -> Result<Vec<String>, Fault> {
        let mut names = self.objects.list(folder).await.map_err(|error| self.fault(error))?;
        names.sort();
        Ok(names)
    }

    async fn get_lines(&self, name: &str) -> Result<Option<String>, Fault> {
        let Some(packed) = self.get(name).await? else { return Ok(None) };
        let lines = std::io::read_to_string(GzDecoder::new(&packed[..]));
        lines.map(Some).map_err(|error| Fault::Fatal(format!("{name} in the store is damaged: {error}")))
    }

    async fn put_lines(
        &self,
        name: &str,
        lines: impl Iterator<Item = String> + Send + 'static,
    ) -> Result<(), Fault> {
        let pack = move || crate::coding::gzip(lines.map(|line| line + "\n").collect::<String>().as_bytes());
        self.put(name, folder::blocking(pack).await.map_err(|error| self.fault(error))?, true).await
    }

    /// `None` if nothing has been stored here yet.
    pub async fn id(&self) -> Result<Option<String>, Fault> {
        let read = |json: Vec<u8>| read_versioned(&format!("the store at {}", self.address), &json, FORMAT);
        Ok(self.get("store.json").await?.map(read).transpose()?.map(|identity: Identity| identity.id))
    }

    pub async fn create(&self) -> Result<String, Fault> {
        if let Some(id) = self.id().await? {
            return Ok(id);
        }
        let identity = Identity { version: FORMAT, id: uuid::Uuid::new_v4().to_string() };
        self.put("store.json", to_json(&identity), false).await?;
        // Another process may have been first.
        self.id().await?.ok_or_else(|| self.fault(std::io::ErrorKind::NotFound.into()))
    }

    pub(crate) async fn has_served(&self, namespace: &str) -> Result<bool, Fault> {
        Ok(self.get(&format!("fleets/{namespace}")).await?.is_some())
    }

    pub(crate) async fn mark_served(&self, namespace: &str) -> Result<(), Fault> {
        self.put(&format!("fleets/{namespace}"), namespace.into(), true).await
    }

    /// Oldest first.
    pub async fn jobs(&self) -> Result<Vec<JobId>, Fault> {
        Ok(self.list("jobs").await?.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// The jobs of one `--incremental` name, oldest first.
    pub async fn series(&self, name: &str) -> Result<Vec<JobId>, Fault> {
        Ok(self
            .list(&format!("incremental/{name}"))
            .await?
            .iter()
            .filter_map(|job| job.parse().ok())
            .collect())
    }

    pub async fn join_series(&self, name: &str, job: &JobId) -> Result<(), Fault> {
        self.put(&format!("incremental/{name}/{job}"), job.as_str().into(), true).await
    }

    pub async fn summary(&self, job: &JobId) -> Result<Option<Summary>, Fault> {
        let name = format!("jobs/{job}/job.json");
        self.get(&name).await?.map(|json| read_versioned(&name, &json, FORMAT)).transpose()
    }

    /// Credentials are left out.
    pub async fn put_summary(&self, mut spec: JobSpec, job: Job) -> Result<(), Fault> {
        spec.headers
            .iter_mut()
            .filter(|header| header.is_credential())
            .for_each(|header| header.value = None);
        let name = format!("jobs/{}/job.json", job.id);
        if let Some(tenant) = &spec.tenant {
            self.put(&tenant_mark(tenant, &job.id), job.id.as_str().into(), true).await?;
        }
        self.put(&name, to_json(&Summary { version: FORMAT, spec, job }), true).await
    }

    /// Those that have ended, oldest first.
    pub async fn jobs_of(&self, tenant: &str) -> Result<Vec<JobId>, Fault> {
        Ok(self
            .list(&format!("tenants/{}", folder_of(tenant)))
            .await?
            .iter()
            .filter_map(|job| job.parse().ok())
            .collect())
    }

    /// The file that starts at record number `first`, as JSON Lines.
    pub async fn records(&self, job: &JobId, round: u32, first: u64) -> Result<Option<String>, Fault> {
        self.get_lines(&records_name(job, round, first)).await
    }

    /// A file's content depends only on its name, so two schedulers may write it at once.
    pub async fn put_records(
        &self,
        job: &JobId,
        round: u32,
        first: u64,
        lines: Vec<String>,
    ) -> Result<(), Fault> {
        self.put_lines(&records_name(job, round, first), lines.into_iter()).await
    }

    pub fn warc_writer(&self) -> Box<dyn WarcWriter> {
        self.objects.clone().warc_writer()
    }

    /// Mends the WARC files of writers that were killed. On S3 a file is whole or absent.
    pub async fn mend(&self) -> Result<(), Fault> {
        let StoreAddress::Folder(root) = self.address.clone() else { return Ok(()) };
        folder::blocking(move || folder::mend_abandoned_files(&root)).await.map_err(|error| self.fault(error))
    }

    /// With its Content-Encoding removed.
    pub async fn body(&self, at: &WarcLocation) -> Result<Vec<u8>, Fault> {
        let (member, mut body) = (self.warc_member(at).await?, Vec::new());
        let read =
            folder::blocking(move || crate::warc::decoded_body(member)?.read_to_end(&mut body).map(|_| body));
        read.await.map_err(|error| Fault::Fatal(format!("{} in the store is damaged: {error}", at.file)))
    }

    /// At its start. A large one comes in pieces, and lies in a temporary file.
    pub async fn warc_member(&self, at: &WarcLocation) -> Result<Spool, Fault> {
        let (mut member, end) = (spool(), at.offset + at.length);
        let gone = || Fault::Fatal(format!("{} is missing from the store at {}", at.file, self.address));
        let unwritable =
            |error| Fault::Unavailable(format!("cannot write a temporary file (see TMPDIR): {error}"));
        for start in (at.offset..end).step_by(PIECE as usize) {
            let piece = self.objects.get(&at.file, Some(start..end.min(start + PIECE))).await;
            member
                .write_all(&piece.map_err(|error| self.fault(error))?.ok_or_else(gone)?)
                .map_err(unwritable)?;
        }
        member.rewind().map(|()| member).map_err(unwritable)
    }
}

fn tenant_mark(tenant: &str, job: &JobId) -> String {
    format!("tenants/{}/{job}", folder_of(tenant))
}

fn records_name(job: &JobId, round: u32, first: u64) -> String {
    let retry = if round == 0 { String::new() } else { format!("retry-{round}-") };
    format!("jobs/{job}/{retry}records-{first:012}.jsonl.gz")
}

fn new_warc_name() -> String {
    format!("warc/{}.warc.gz", uuid::Uuid::now_v7())
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec_pretty(value).expect("plain data")
}
