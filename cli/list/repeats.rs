//! Finds the rows whose URL an earlier row has. A URL has one record, so their other columns are in none.
//!
//! A list may be far larger than memory. Each row's hashes go to one of many partitions, by its URL, and
//! full partitions go to a temporary file. At the end they are searched one at a time.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;

use mosey_model::spelling;
use mosey_model::task::Task;

const PARTITIONS: usize = 1024;
/// The hash of its URL, the hash of its other columns, and its line.
const ROW_BYTES: usize = 3 * size_of::<u64>();
const BLOCK_BYTES: usize = 128 * ROW_BYTES;

pub(crate) struct RowLog {
    partitions: Vec<Partition>,
    hasher: RandomState,
    /// A short list never needs it.
    file: Option<File>,
    failure: Option<io::Error>,
}

#[derive(Clone, Default)]
struct Partition {
    /// Where in the file its earlier rows are.
    blocks: Vec<u64>,
    latest: Vec<u8>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Repeats {
    /// Rows that say nothing that the URL's first row does not.
    pub identical: u64,
    pub differing: u64,
    /// The lines of the first of those, each with the line of its URL's first row.
    pub first_differing: BTreeMap<u64, u64>,
}

impl RowLog {
    /// Stands for the line of a seed that was given as an argument.
    pub(crate) const COMMAND_LINE: u64 = 0;

    pub(crate) fn new() -> Self {
        let partitions = vec![Partition::default(); PARTITIONS];
        Self { partitions, hasher: RandomState::new(), file: None, failure: None }
    }

    pub(crate) fn add(&mut self, line: u64, seed: &Task) {
        if self.failure.is_none() {
            self.failure = self.write(line, seed).err();
        }
    }

    fn write(&mut self, line: u64, seed: &Task) -> io::Result<()> {
        let url = self.hasher.hash_one(spelling::normal(&seed.url));
        let columns = self.hasher.hash_one(seed.meta.as_ref().map(|meta| meta.as_slice()));
        let partition = &mut self.partitions[url as usize % PARTITIONS];
        partition.latest.extend([url, columns, line].map(u64::to_ne_bytes).as_flattened());
        if partition.latest.len() == BLOCK_BYTES {
            let file = match &mut self.file {
                Some(file) => file,
                None => self.file.insert(tempfile::tempfile()?),
            };
            partition.blocks.push(file.stream_position()?);
            file.write_all(&partition.latest)?;
            partition.latest.clear();
        }
        Ok(())
    }

    pub(crate) fn repeats(self, most_named: usize) -> io::Result<Repeats> {
        if let Some(error) = self.failure {
            return Err(error);
        }
        let mut repeats = Repeats::default();
        let mut block = [0; BLOCK_BYTES];
        for partition in &self.partitions {
            let mut first_rows = HashMap::new();
            if let Some(file) = &self.file {
                for offset in &partition.blocks {
                    file.read_exact_at(&mut block, *offset)?;
                    repeats.search(&block, &mut first_rows, most_named);
                }
            }
            repeats.search(&partition.latest, &mut first_rows, most_named);
        }
        Ok(repeats)
    }
}

impl Repeats {
    /// `first_rows` has the columns and the line of each URL that the partition has had so far.
    fn search(&mut self, rows: &[u8], first_rows: &mut HashMap<u64, (u64, u64)>, most_named: usize) {
        let (numbers, _) = rows.as_chunks::<{ size_of::<u64>() }>();
        for row in numbers.as_chunks::<3>().0 {
            let [url, columns, line] = row.map(u64::from_ne_bytes);
            match first_rows.entry(url) {
                Entry::Vacant(first) => {
                    first.insert((columns, line));
                }
                Entry::Occupied(first) if first.get().0 == columns => self.identical += 1,
                Entry::Occupied(first) => {
                    self.differing += 1;
                    self.first_differing.insert(line, first.get().1);
                    if self.first_differing.len() > most_named {
                        self.first_differing.pop_last();
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(page: u64, colour: &str) -> Task {
        let mut seed = Task::seed(format!("http://a.test/{page}").parse().unwrap());
        seed.meta = Some([("colour".into(), colour.into())].into());
        seed
    }

    #[test]
    fn repeats_are_found_however_far_apart_and_the_first_are_named() {
        let rows = 150_000;
        let mut log = RowLog::new();
        (1..=rows).for_each(|line| log.add(line, &row(line, "red")));
        (1..=500).for_each(|page| log.add(rows + page, &row(page, "blue")));
        log.add(rows + 501, &row(rows, "red"));
        assert!(log.file.is_some());
        let first_differing = [(rows + 1, 1), (rows + 2, 2)].into();
        assert_eq!(log.repeats(2).unwrap(), Repeats { identical: 1, differing: 500, first_differing });
    }
}
