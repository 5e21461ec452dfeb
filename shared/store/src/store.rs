//! The handle on a store, and what all kinds of its files need.

use std::io::{Read, Seek, Write};
use std::sync::Arc;

use flate2::read::GzDecoder;
use mosey_model::Fault;
use mosey_model::fault::read_versioned;
use mosey_model::record::WarcLocation;
use serde::Serialize;

use crate::address::StoreAddress;
use crate::identity::Identity;
use crate::objects::{Objects, PIECE, WarcWriter};
use crate::purged::KnownPurges;
use crate::spool::{Spool, spool};
use crate::{folder, s3};

pub(crate) const FORMAT: u32 = 2;
pub(crate) const FILES_AT_ONCE: usize = 4;

#[derive(Clone)]
pub struct Store {
    pub(crate) objects: Arc<dyn Objects>,
    pub(crate) known_purges: Arc<KnownPurges>,
    address: StoreAddress,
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
        Ok(Self { objects, known_purges: Arc::default(), address: address.clone() })
    }

    pub fn address(&self) -> &StoreAddress {
        &self.address
    }

    pub fn fault(&self, error: std::io::Error) -> Fault {
        Fault::Unavailable(format!("cannot use the store at {}: {error}", self.address))
    }

    pub(crate) async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, Fault> {
        self.objects.get(name, None).await.map_err(|error| self.fault(error))
    }

    pub(crate) async fn put(&self, name: &str, bytes: Vec<u8>) -> Result<(), Fault> {
        self.objects.put(name, bytes, true).await.map(drop).map_err(|error| self.fault(error))
    }

    /// An object that exists stays. Returns whether the object now has these bytes.
    pub(crate) async fn put_once(&self, name: &str, bytes: Vec<u8>) -> Result<bool, Fault> {
        let is_new = self.objects.put(name, bytes.clone(), false).await.map_err(|error| self.fault(error))?;
        Ok(is_new || self.get(name).await? == Some(bytes))
    }

    /// Sorted.
    pub(crate) async fn list(&self, folder: &str) -> Result<Vec<String>, Fault> {
        let mut names = self.objects.list(folder).await.map_err(|error| self.fault(error))?;
        names.sort();
        Ok(names)
    }

    pub(crate) async fn get_lines(&self, name: &str) -> Result<Option<String>, Fault> {
        let Some(packed) = self.get(name).await? else { return Ok(None) };
        let lines = std::io::read_to_string(GzDecoder::new(&packed[..]));
        lines.map(Some).map_err(|error| Fault::damaged(name, error))
    }

    /// On another thread, where `plain` runs too.
    pub(crate) async fn gzip(
        &self,
        plain: impl FnOnce() -> Vec<u8> + Send + 'static,
    ) -> Result<Vec<u8>, Fault> {
        folder::blocking(move || mosey_content::coding::gzip(&plain()))
            .await
            .map_err(|error| self.fault(error))
    }

    pub(crate) async fn pack(&self, lines: Vec<String>) -> Result<Vec<u8>, Fault> {
        let join = move || lines.iter().flat_map(|line| [line, "\n"]).collect::<String>().into_bytes();
        self.gzip(join).await
    }

    pub(crate) async fn put_lines(&self, name: &str, lines: Vec<String>) -> Result<(), Fault> {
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

    pub fn warc_writer(&self) -> Box<dyn WarcWriter> {
        self.objects.clone().warc_writer()
    }

    /// Mends the WARC files of writers that were killed, and removes their drafts. On S3 a file is whole or absent.
    pub async fn mend(&self) -> Result<(), Fault> {
        let StoreAddress::Folder(root) = self.address.clone() else { return Ok(()) };
        let mend = move || folder::mend_abandoned_files(&root).and(folder::remove_abandoned_drafts(&root));
        folder::blocking(mend).await.map_err(|error| self.fault(error))
    }

    /// With its Content-Encoding removed.
    pub async fn body(&self, at: &WarcLocation) -> Result<Vec<u8>, Fault> {
        Ok(self.reply(at).await?.1)
    }

    /// Its head, and its `body`.
    pub async fn reply(&self, at: &WarcLocation) -> Result<(crate::warc::Head, Vec<u8>), Fault> {
        let member = self.warc_member(at).await?;
        let read = folder::blocking(move || {
            let (head, mut decoded) = crate::warc::decoded_page(member)?;
            let mut body = Vec::new();
            decoded.read_to_end(&mut body).map(|_| (head, body))
        });
        read.await.map_err(|error| Fault::damaged(&at.file, error))
    }

    /// At its start. A large one comes in pieces, and lies in a temporary file.
    pub async fn warc_member(&self, at: &WarcLocation) -> Result<Spool, Fault> {
        let mut member = spool();
        let end = at.offset + at.length;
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

pub(crate) fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec_pretty(value).expect("plain data")
}
