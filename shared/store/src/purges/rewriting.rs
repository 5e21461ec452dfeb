//! Takes content out of the files that have it.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Seek};
use std::net::IpAddr;
use std::ops::Range;

use mosey_model::record::{Record, WarcLocation};
use mosey_model::{Domain, Fault};

use crate::folder::blocking;
use crate::identity::{Provenance, warc_stem};
use crate::purged::without_content;
use crate::records::RecordFile;
use crate::store::{Store, to_json};
use crate::warc::next_member;

/// Holds the places that are about to be overwritten. One that a kill left half done could not be found again.
const PLANS: &str = "purging";

/// A WARC record of a URL.
pub struct Capture {
    pub place: Range<u64>,
    pub domain: Domain,
    pub address: Option<IpAddr>,
}

/// A file that is still being written may end in the middle of one.
fn captures(mut members: impl BufRead + Seek) -> io::Result<Vec<Capture>> {
    let mut all = Vec::new();
    loop {
        let member = match next_member(&mut members) {
            Ok(Some(member)) => member,
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error),
            _ => return Ok(all),
        };
        if let Ok(url) = member.head.field("WARC-Target-URI").parse() {
            let address = member.head.field("WARC-IP-Address").parse().ok();
            all.push(Capture { place: member.place, domain: Domain::of(&url), address });
        }
    }
}

impl Store {
    /// Returns how many of its records have content that `is_purged`.
    pub async fn purge_records(
        &self,
        file: &RecordFile,
        is_purged: impl Fn(&Record) -> bool,
        dry_run: bool,
    ) -> Result<u64, Fault> {
        let (mut lines, mut count) = (Vec::new(), 0);
        for line in self.read_record_file(file).await?.lines() {
            let bare = without_content(line, &is_purged);
            count += u64::from(bare.is_some());
            lines.push(bare.unwrap_or_else(|| line.into()));
        }
        if count > 0 && !dry_run {
            // Another purge may have been at the file meanwhile.
            self.put_lines(&file.name, self.without_purged(lines).await?).await?;
        }
        Ok(count)
    }

    /// Open ones too.
    pub async fn own_warc_files(&self) -> Result<Vec<String>, Fault> {
        let signature = self.signature().await?;
        let mut files = self.files_in("warc").await?;
        files.retain(|file| signature.provenance_of_file(file) != Provenance::Foreign);
        Ok(files)
    }

    pub async fn captures_in(&self, file: &str) -> Result<Vec<Capture>, Fault> {
        let whole = WarcLocation { file: file.into(), offset: 0, length: self.size(file).await? };
        let members = match self.warc_member(&whole).await {
            Err(Fault::Fatal(_)) if self.size(file).await? == 0 => return Ok(Vec::new()),
            members => members?,
        };
        let read = blocking(move || captures(BufReader::new(members))).await;
        read.map_err(|error| Fault::damaged(file, error))
    }

    /// Whose it is.
    pub async fn robots_capture(&self, file: &str) -> Result<Option<Capture>, Fault> {
        Ok(captures(Cursor::new(self.robots_member(file).await?)).ok().and_then(|mut all| all.pop()))
    }

    /// Puts filler in these places of a WARC file, so that its other records keep their offsets.
    pub async fn blank(&self, file: &str, places: Vec<Range<u64>>) -> Result<(), Fault> {
        let plan = format!("{PLANS}/{}@{}", warc_stem(file).unwrap_or_default(), uuid::Uuid::new_v4());
        self.put(&plan, to_json(&places)).await?;
        self.objects.blank(file, places).await.map_err(|error| self.fault(error))?;
        self.remove(&plan).await
    }

    /// Completes what a purge that was killed had begun.
    pub async fn finish_blanking(&self) -> Result<(), Fault> {
        for name in self.list(PLANS).await? {
            let plan = format!("{PLANS}/{name}");
            let places = self.get(&plan).await?.and_then(|json| serde_json::from_slice(&json).ok());
            if let Some(((stem, _), places)) = name.split_once('@').zip(places) {
                self.objects
                    .blank(&format!("warc/{stem}.warc.gz"), places)
                    .await
                    .map_err(|error| self.fault(error))?;
                self.remove(&plan).await?;
            }
        }
        Ok(())
    }
}
