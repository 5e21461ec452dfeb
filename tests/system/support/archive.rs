//! Reads a store's WARC files without mosey's help.

use std::fs;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use flate2::bufread::GzDecoder;

use super::process::{self, Output};
use super::records::Record;

pub(crate) fn files(store: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(store.join("warc")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_string_lossy().ends_with(".warc.gz")).collect()
}

/// The WARC records that a result points at, each of which must be one whole gzip member.
#[track_caller]
pub(crate) fn members(store: &Path, record: &Record) -> Vec<String> {
    let place = record.warc.as_ref().unwrap_or_else(|| panic!("no body was stored: {record:?}"));
    let mut compressed = vec![0; place.length];
    fs::File::open(store.join(&place.file)).unwrap().read_exact_at(&mut compressed, place.offset).unwrap();
    let mut rest = compressed.as_slice();
    let mut members = Vec::new();
    while !rest.is_empty() {
        let mut bytes = Vec::new();
        GzDecoder::new(&mut rest).read_to_end(&mut bytes).unwrap();
        members.push(String::from_utf8_lossy(&bytes).into_owned());
    }
    members
}

/// The one WARC record that a result points at.
#[track_caller]
pub(crate) fn stored(store: &Path, record: &Record) -> String {
    let mut members = members(store, record);
    assert_eq!(members.len(), 1, "gzip members at {:?}", record.warc);
    members.remove(0)
}

/// Of a WARC record's own head.
pub(crate) fn field<'a>(member: &'a str, name: &str) -> Option<&'a str> {
    let mut head = member.lines().take_while(|line| !line.is_empty());
    head.find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

#[track_caller]
pub(crate) fn assert_bodies_are_stored(store: &Path, records: &[Record]) {
    for record in records {
        let target = format!("WARC-Target-URI: {}\r\n", record.url);
        assert!(stored(store, record).contains(&target), "{record:?} points at another URL's reply");
    }
}

/// Asks two independent readers, since each misses faults that the other finds.
#[track_caller]
pub(crate) fn assert_valid(store: &Path) {
    let files = files(store);
    assert!(!files.is_empty(), "the store has no WARC file");
    assert_files_are_valid(&files);
}

#[track_caller]
pub(crate) fn assert_files_are_valid(files: &[PathBuf]) {
    let checked = tool(&["warcio.cli", "check", "--verbose"], files).exits(0).text();
    assert!(checked.contains("digest pass"), "warcio found no digest to check: {checked}");
    tool(&["warcat", "verify"], files).exits(0);
}

fn tool(words: &[&str], files: &[PathBuf]) -> Output {
    let mut command = process::command(process::tool("archives", "python"));
    command.arg("-m").args(words).args(files);
    process::run(command)
}
