//! A WARC file: what the job was, the robots.txt that it obeyed, and each stored reply with its request.

use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use anyhow::Result;
use flate2::read::MultiGzDecoder;
use mosey_model::JobId;
use mosey_model::job::JobSpec;
use mosey_runtime::Services;
use mosey_store::Purges;
use mosey_store::warc::{self, Member};

use crate::jobs::records::RecordReader;

const MOST_SEEDS: usize = 1000;

pub(super) struct Warc<W> {
    pub to: W,
    /// In place of a gzip member for each record.
    is_unpacked: bool,
    /// Of the gzip members so far.
    length: u64,
    /// For what has no record of its own: robots.txt, and what a rendered page loaded.
    purges: Arc<Purges>,
}

/// What a job's archive starts with.
pub(super) struct Preface {
    pub name: String,
    pub info: Vec<u8>,
    pub robots_files: Vec<String>,
}

impl Preface {
    pub(super) async fn of(
        services: &Services,
        job: &JobId,
        spec: &JobSpec,
        records: &RecordReader<'_>,
    ) -> Result<Self> {
        let name = format!("{job}.warc.gz");
        let mut about =
            vec![("isPartOf", spec.name.as_ref().map_or(job.to_string(), |name| format!("{name} {job}")))];
        about.extend(spec.contact.clone().map(|contact| ("operator", contact)));
        about.push(("http-header-user-agent", services.settings.user_agent(spec.contact.as_deref())));
        for mut log in records.by_log() {
            let seeds = log.next_records().await?.into_iter().filter(|record| record.is_given_seed());
            about.extend(seeds.take(MOST_SEEDS.saturating_sub(about.len())).map(|seed| ("seed", seed.url)));
        }
        Ok(Self {
            info: warc::info_member(&name, &about)?,
            name,
            robots_files: services.store.robots_files(job).await?,
        })
    }
}

impl<W: Write> Warc<W> {
    pub(super) fn new(to: W, is_unpacked: bool, purges: Arc<Purges>) -> Self {
        Self { to, is_unpacked, length: 0, purges }
    }

    /// `note` is told of each of the records, with its place in this file.
    pub(super) fn add(
        &mut self,
        members: impl Read + Seek,
        mut note: impl FnMut(Member) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut members = BufReader::new(members);
        while let Some(member) = warc::next_member(&mut members)? {
            if self.purges.covers_record(&member.head) {
                continue;
            }
            let start = self.length;
            members.seek(SeekFrom::Start(member.place.start))?;
            self.copy(&mut members, member.place.end - member.place.start)?;
            members.seek(SeekFrom::Start(member.place.end))?;
            let place = start..self.length;
            if let Some(request) = warc::request_member(&member.head)? {
                self.copy(&request[..], request.len() as u64)?;
            }
            note(Member { place, ..member })?;
        }
        Ok(())
    }

    fn copy(&mut self, member: impl Read, length: u64) -> io::Result<()> {
        let mut member = member.take(length);
        self.length += length;
        if self.is_unpacked {
            io::copy(&mut MultiGzDecoder::new(member), &mut self.to)
        } else {
            io::copy(&mut member, &mut self.to)
        }
        .map(drop)
    }
}
