//! The store: bodies in WARC files, the records and summaries of jobs, and a fleet's orders.
//!
//! `docs/formats.md` has the layout.

mod folder;
mod housekeeping;
mod jobs;
mod journal;
mod orders;
mod s3;

use std::io::{Read, Seek, Write};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

pub use self::jobs::{JobFile, Summary};
pub use self::journal::hour_of;
use crate::Fault;
use crate::fault::read_versioned;
use crate::record::WarcLocation;
use crate::settings::StoreAddress;

const FORMAT: u32 = 2;
/// The most of a stored reply that is in memory at once.
pub const PIECE: u64 = 8 << 20;

/// Bytes that move from memory to a temporary file once they are many.
pub type Spool = SpooledTempFile;

pub fn spool() -> Spool {
    SpooledTempFile::new(256 << 10)
}

#[async_trait]
trait Objects: Send + Sync {
    /// Durable, and whole or not at all. Without `replace`, an object that exists stays, and the
    /// reply is false.
    async fn put(&self, name: &str, bytes: Vec<u8>, replace: bool) -> std::io::Result<bool>;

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

    async fn put(&self, name: &str, bytes: Vec<u8>) -> Result<(), Fault> {
        self.objects.put(name, bytes, true).await.map(drop).map_err(|error| self.fault(error))
    }

    /// An object that exists stays. Returns whether the object now has these bytes.
    async fn put_once(&self, name: &str, bytes: Vec<u8>) -> Result<bool, Fault> {
        let is_new = self.objects.put(name, bytes.clone(), false).await.map_err(|error| self.fault(error))?;
        Ok(is_new || self.get(name).await? == Some(bytes))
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

    async fn pack(&self, lines: impl Iterator<Item = String> + Send + 'static) -> Result<Vec<u8>, Fault> {
        let pack = move || crate::coding::gzip(lines.map(|line| line + "\n").collect::<String>().as_bytes());
        folder::blocking(pack).await.map_err(|error| self.fault(error))
    }

    async fn put_lines(
        &self,
        name: &str,
        lines: impl Iterator<Item = String> + Send + 'static,
    ) -> Result<(), Fault> {
        self.put(name, self.pack(lines).await?).await
    }

    async fn identity(&self) -> Result<Option<Identity>, Fault> {
        let read = |json: Vec<u8>| read_versioned(&format!("the store at {}", self.address), &json, FORMAT);
        self.get("store.json").await?.map(read).transpose()
    }

    /// `None` if nothing has been stored here yet.
    pub async fn id(&self) -> Result<Option<String>, Fault> {
        Ok(self.identity().await?.map(|identity| identity.id))
    }

    /// For whoever is about to write. An older store needs only its version raised, so that the mosey that
    /// wrote it refuses what it cannot read.
    pub async fn create(&self) -> Result<String, Fault> {
        if let Some(Identity { version, id }) = self.identity().await? {
            if version < FORMAT {
                self.put("store.json", to_json(&Identity { version: FORMAT, id: id.clone() })).await?;
            }
            return Ok(id);
        }
        let identity = Identity { version: FORMAT, id: uuid::Uuid::new_v4().to_string() };
        self.put_once("store.json", to_json(&identity)).await?;
        // Another process may have been first.
        self.id().await?.ok_or_else(|| self.fault(std::io::ErrorKind::NotFound.into()))
    }

    pub async fn has_served(&self, namespace: &str) -> Result<bool, Fault> {
        Ok(self.get(&format!("fleets/{namespace}")).await?.is_some())
    }

    pub(crate) async fn mark_served(&self, namespace: &str) -> Result<(), Fault> {
        self.put(&format!("fleets/{namespace}"), namespace.into()).await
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

fn new_warc_name() -> String {
    format!("warc/{}.warc.gz", uuid::Uuid::now_v7())
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec_pretty(value).expect("plain data")
}
