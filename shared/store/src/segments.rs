//! Waiting URLs that Redis has no room for. A segment is a file of blocks, each a gzip member of lines.

use std::io::{self, Read};
use std::ops::Range;

use flate2::bufread::GzDecoder;
use mosey_model::{Fault, JobId, Shard, Time, Token};

use crate::folder::blocking;
use crate::store::Store;

/// Of lines. A block is read whole, even for one of them.
const BLOCK_BYTES: usize = 16 << 10;

/// The segments that one shard has of one round of a job.
#[derive(Clone)]
pub struct Segments {
    store: Store,
    folder: String,
    prefix: String,
}

pub struct Block {
    /// In its segment.
    pub place: Range<u64>,
    pub lines: String,
}

/// Unpacks blocks one at a time.
pub struct Blocks {
    name: String,
    packed: Vec<u8>,
    /// Of `packed` in the segment.
    start: u64,
    read: usize,
}

impl Blocks {
    pub fn is_empty(&self) -> bool {
        self.read == self.packed.len()
    }

    pub fn next_block(&mut self) -> Result<Block, Fault> {
        let mut rest = &self.packed[self.read..];
        let mut lines = String::new();
        // Not fatal, since only this job needs the file.
        let damaged = |error| Fault::Unavailable(format!("{} in the store is damaged: {error}", self.name));
        GzDecoder::new(&mut rest).read_to_string(&mut lines).map_err(damaged)?;
        let began = std::mem::replace(&mut self.read, self.packed.len() - rest.len());
        Ok(Block { place: self.start + began as u64..self.start + self.read as u64, lines })
    }
}

fn pack(lines: Vec<String>) -> io::Result<Vec<u8>> {
    let mut packed = Vec::new();
    let mut block = String::new();
    let mut lines = lines.into_iter().peekable();
    while let Some(line) = lines.next() {
        block.extend([&line, "\n"]);
        if block.len() >= BLOCK_BYTES || lines.peek().is_none() {
            packed.extend(mosey_content::coding::gzip(block.as_bytes())?);
            block.clear();
        }
    }
    Ok(packed)
}

impl Segments {
    fn path(&self, name: &str) -> String {
        format!("{}/{}{name}.gz", self.folder, self.prefix)
    }

    /// Returns the new segment's name, which no other has had, and its size.
    pub async fn put(&self, lines: Vec<String>) -> Result<(String, u64), Fault> {
        let packed = blocking(move || pack(lines)).await.map_err(|error| self.store.fault(error))?;
        let name = Token::generate().as_str()[10..].to_owned();
        let size = packed.len() as u64;
        self.store.put(&self.path(&name), packed).await.map(|()| (name, size))
    }

    pub async fn read(&self, name: &str, place: Range<u64>) -> Result<Blocks, Fault> {
        let Self { store, .. } = self;
        let name = self.path(name);
        let packed =
            store.objects.get(&name, Some(place.clone())).await.map_err(|error| store.fault(error))?;
        match packed.filter(|packed| packed.len() as u64 == place.end - place.start) {
            Some(packed) => Ok(Blocks { name, packed, start: place.start, read: 0 }),
            None => Err(Fault::Unavailable(format!(
                "{name} is missing from the store at {}, and its job waits for the URLs in it: restore the file, \
                 or cancel the job",
                store.address()
            ))),
        }
    }

    /// Also of those whose URLs have been taken.
    pub async fn names(&self) -> Result<Vec<String>, Fault> {
        let files = self.store.list(&self.folder).await?;
        let own = files.iter().filter_map(|file| file.strip_prefix(&self.prefix)?.strip_suffix(".gz"));
        Ok(own.map(String::from).collect())
    }

    /// None if it has gone.
    pub async fn lines(&self, name: &str) -> Result<Vec<String>, Fault> {
        let name = self.path(name);
        let packed = self.store.get(&name).await?.unwrap_or_default();
        let (mut blocks, mut lines) = (Blocks { name, packed, start: 0, read: 0 }, Vec::new());
        while !blocks.is_empty() {
            match blocks.next_block() {
                Ok(block) => lines.extend(block.lines.lines().map(String::from)),
                Err(damage) => return Err(Fault::Fatal(damage.to_string())),
            }
        }
        Ok(lines)
    }

    pub async fn remove(&self, name: &str) -> Result<(), Fault> {
        self.store.remove(&self.path(name)).await
    }

    pub async fn remove_all(&self) -> Result<(), Fault> {
        for name in self.store.list(&self.folder).await?.iter().filter(|name| name.starts_with(&self.prefix))
        {
            self.store.remove(&format!("{}/{name}", self.folder)).await?;
        }
        Ok(())
    }
}

fn is_segment(name: &str) -> bool {
    let parts: Vec<_> = name.strip_suffix(".gz").unwrap_or_default().split('-').collect();
    parts.len() == 3 && parts.iter().all(|part| u64::from_str_radix(part, 16).is_ok())
}

impl Store {
    /// `created` is when the round began.
    pub fn segments(&self, job: &JobId, created: Time, shard: Shard) -> Segments {
        Segments {
            store: self.clone(),
            folder: format!("backlog/{job}"),
            prefix: format!("{:x}-{shard}-", created.0),
        }
    }

    pub async fn jobs_with_segments(&self) -> Result<Vec<JobId>, Fault> {
        self.job_ids("backlog").await
    }

    /// Of all rounds and shards.
    pub async fn segment_files(&self, job: &JobId) -> Result<Vec<String>, Fault> {
        let names = self.list(&format!("backlog/{job}")).await?;
        Ok(names.iter().filter(|name| is_segment(name)).map(|name| format!("backlog/{job}/{name}")).collect())
    }
}
