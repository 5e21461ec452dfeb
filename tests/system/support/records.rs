//! Result records, as `mosey export` prints them.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub(crate) struct Record {
    pub(crate) url: String,
    pub(crate) outcome: String,
    pub(crate) status: Option<u16>,
    pub(crate) reason: Option<String>,
    pub(crate) detail: Option<String>,
    pub(crate) role: String,
    pub(crate) redacted: bool,
    pub(crate) attempts: u32,
    pub(crate) domain: String,
    pub(crate) depth: u32,
    pub(crate) referrer: Option<String>,
    pub(crate) location: Option<String>,
    pub(crate) fetched_at: Option<String>,
    pub(crate) duration_ms: Option<f64>,
    pub(crate) content_type: Option<String>,
    pub(crate) size: Option<usize>,
    pub(crate) digest: Option<String>,
    pub(crate) title: Option<String>,
    pub(crate) warc: Option<Place>,
    pub(crate) trace_id: Option<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub(crate) struct Place {
    pub(crate) file: String,
    pub(crate) offset: u64,
    pub(crate) length: usize,
}

impl Record {
    /// The outcome and its reason, such as `failed: timeout`, or else its status: `fetched: 200`.
    pub(crate) fn verdict(&self) -> String {
        let detail = self.reason.clone().or(self.status.map(|status| status.to_string()));
        format!("{}: {}", self.outcome, detail.unwrap_or_default())
    }
}

pub(crate) fn parse(json_lines: &str) -> Vec<Record> {
    json_lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|e| panic!("{e}: {line}")))
        .collect()
}

/// Such as `2 cached: 200, 1 fetched: 404`.
pub(crate) fn tally(records: &[Record]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    records.iter().for_each(|record| *counts.entry(record.verdict()).or_default() += 1);
    counts.iter().map(|(verdict, count)| format!("{count} {verdict}")).collect::<Vec<_>>().join(", ")
}

/// The one record whose URL ends so.
#[track_caller]
pub(crate) fn record_of<'a>(records: &'a [Record], url_end: &str) -> &'a Record {
    let found: Vec<_> = records.iter().filter(|record| record.url.ends_with(url_end)).collect();
    assert_eq!(found.len(), 1, "records of {url_end} among {records:#?}");
    found[0]
}

#[track_caller]
pub(crate) fn assert_one_each(records: &[Record], urls: &[String]) {
    let mut surplus: HashMap<&str, isize> = urls.iter().map(|url| (url.as_str(), -1)).collect();
    for record in records {
        *surplus.entry(&record.url).or_default() += 1;
    }
    let wrong: Vec<_> = surplus.into_iter().filter(|(_, surplus)| *surplus != 0).collect();
    let sample = &wrong[..wrong.len().min(10)];
    assert!(wrong.is_empty(), "{} URLs lack a record (-1) or have too many: {sample:?}", wrong.len());
}

/// Exactly one record for each URL, and every one a 200.
#[track_caller]
pub(crate) fn assert_all_fetched(records: &[Record], urls: &[String]) {
    assert_one_each(records, urls);
    assert_all(records, "fetched: 200");
}

#[track_caller]
pub(crate) fn assert_all(records: &[Record], verdict: &str) {
    assert!(!records.is_empty(), "there is no record");
    let others: Vec<_> = records.iter().filter(|record| record.verdict() != verdict).collect();
    assert!(others.is_empty(), "{} records are not `{verdict}`, such as {:#?}", others.len(), others[0]);
}
