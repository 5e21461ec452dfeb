//! What a folder and S3 have to offer.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::spool::Spool;

/// The most of a stored reply that is in memory at once.
pub const PIECE: u64 = 8 << 20;

#[async_trait]
pub(crate) trait Objects: Send + Sync {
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

    /// Durably puts filler in these places of a WARC file, unless that has gone.
    async fn blank(&self, name: &str, places: Vec<Range<u64>>) -> std::io::Result<()>;

    fn warc_writer(self: Arc<Self>) -> Box<dyn WarcWriter>;
}

#[async_trait]
pub trait WarcWriter: Send {
    /// Makes the gzip members durable, one after the other. Returns their file and the first one's offset.
    async fn commit(&mut self, members: &mut Vec<Spool>) -> std::io::Result<(String, u64)>;

    /// The least time from one commit to the next.
    fn interval(&self) -> Duration;
}
