//! WACZ 1.1.1: a ZIP file with the WARC, its index, the list of pages, and their digests.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::sync::Arc;

use aws_lc_rs::digest::{Context, SHA256};
use jiff::Timestamp;
use mosey_content::media::{Content, Label};
use mosey_model::record::Record;
use mosey_model::task::Role;
use mosey_store::Purges;
use rusqlite::Connection;
use serde_json::{Value, json};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::cdxj;
use super::warc::Warc;
use crate::export::scratch;

pub(super) struct Wacz {
    warc: Warc<Package>,
    name: String,
    title: String,
    /// The lines of the index and of the list of pages. It sorts them outside of memory.
    lines: Connection,
    /// The first seed that is a page, and its time.
    main_page: Option<(String, String)>,
}

/// The ZIP file, which notes the size and the digest of each file that is written to it.
struct Package {
    zip: ZipWriter<BufWriter<File>>,
    path: String,
    digest: Context,
    bytes: u64,
    finished: Vec<Value>,
}

impl Package {
    /// Nothing is compressed, so that a viewer can read any record by its offset.
    fn start(&mut self, path: &str) -> io::Result<()> {
        self.path = path.into();
        let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        Ok(self.zip.start_file(path, options.large_file(!path.ends_with(".json")))?)
    }

    /// Returns the file's digest.
    fn end(&mut self) -> String {
        let digest = std::mem::replace(&mut self.digest, Context::new(&SHA256)).finish();
        let hash = format!("sha256:{}", data_encoding::HEXLOWER.encode(digest.as_ref()));
        let (name, bytes) = (self.path.rsplit('/').next(), std::mem::take(&mut self.bytes));
        self.finished
            .push(json!({ "name": name, "path": self.path, "type": "file", "hash": hash, "bytes": bytes }));
        hash
    }
}

impl Write for Package {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.zip.write(bytes)?;
        self.digest.update(&bytes[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.zip.flush()
    }
}

impl Wacz {
    /// `name` is that of its WARC file.
    pub(super) fn begin(file: File, name: &str, title: String, purges: Arc<Purges>) -> io::Result<Self> {
        let zip = ZipWriter::new(BufWriter::new(file));
        let mut package = Package {
            zip,
            path: String::new(),
            digest: Context::new(&SHA256),
            bytes: 0,
            finished: Vec::new(),
        };
        package.start(&format!("archive/{name}"))?;
        let lines = scratch::database("CREATE TABLE entries (line TEXT); CREATE TABLE pages (line TEXT)")
            .map_err(io::Error::other)?;
        Ok(Self { warc: Warc::new(package, false, purges), name: name.into(), title, lines, main_page: None })
    }

    /// `record` is the one that points at them, if any does.
    pub(super) fn add(&mut self, members: impl Read + Seek, record: Option<&Record>) -> io::Result<()> {
        let Self { warc, name, lines, main_page, .. } = self;
        let insert = |sql, line: String| {
            lines.prepare_cached(sql).and_then(|mut sql| sql.execute([line])).map_err(io::Error::other)
        };
        let mut page = record.filter(|record| record.is_page() && record.role.has_content());
        warc.add(members, |member| {
            let Some(entry) = cdxj::line(&member, name) else { return Ok(()) };
            insert("INSERT INTO entries VALUES (?)", entry)?;
            let content_type = member.http.as_ref().map(|http| http.field("Content-Type"));
            let is_shown = |_: &&Record| Label::parse(content_type.as_deref()).expected() == Content::Html;
            if let Some(page) = page.take().filter(is_shown) {
                let time = member.head.field("WARC-Date");
                let title = page.title.as_ref().unwrap_or(&page.url);
                let line = json!({ "id": page.seen_mark(), "url": page.url, "ts": time, "title": title, "seed": page.role == Role::Seed });
                insert("INSERT INTO pages VALUES (?)", line.to_string())?;
                main_page.get_or_insert_with(|| (page.url.clone(), time));
            }
            Ok(())
        })
    }

    pub(super) fn finish(self) -> io::Result<()> {
        let mut package = self.warc.to;
        package.end();
        let heading = json!({ "format": "json-pages-1.0", "id": "pages", "title": "All Pages" });
        for (path, heading, sql) in [
            ("indexes/index.cdx", None, "SELECT line FROM entries ORDER BY line"),
            ("pages/pages.jsonl", Some(heading), "SELECT line FROM pages"),
        ] {
            package.start(path)?;
            heading.iter().try_for_each(|heading| writeln!(package, "{heading}"))?;
            let mut lines = self.lines.prepare(sql).map_err(io::Error::other)?;
            for line in lines.query_map([], |row| row.get::<_, String>(0)).map_err(io::Error::other)? {
                writeln!(package, "{}", line.map_err(io::Error::other)?)?;
            }
            package.end();
        }
        let mut about = json!({
            "profile": "data-package",
            "wacz_version": "1.1.1",
            "title": self.title,
            "software": concat!("mosey/", env!("CARGO_PKG_VERSION")),
            "created": format!("{:.0}", Timestamp::now()),
            "resources": package.finished,
        });
        if let Some((url, time)) = self.main_page {
            (about["mainPageUrl"], about["mainPageDate"]) = (url.into(), time.into());
        }
        package.start("datapackage.json")?;
        serde_json::to_writer_pretty(&mut package, &about)?;
        let hash = package.end();
        package.start("datapackage-digest.json")?;
        serde_json::to_writer_pretty(&mut package, &json!({ "path": "datapackage.json", "hash": hash }))?;
        package.zip.finish()?.flush()
    }
}
