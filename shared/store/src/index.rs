//! Says which file of records has a URL, from one small read.
//!
//! It is a hash table with linear probing, and ends with an empty slot. A slot has three bytes of the URL's
//! hash and the number of a file, or is four zeros.

use std::ops::Range;

use sha1::{Digest, Sha1};

const SLOT: u64 = 4;
const SLOTS_READ_AT_ONCE: u64 = 256;
const EMPTY: [u8; 4] = [0; 4];

/// The slot at which a URL's probing starts, and its three bytes.
fn place_of(url: &str, count: u64) -> (u64, [u8; 3]) {
    let hash = Sha1::digest(url);
    let number = u64::from(u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]));
    (number % slots_for(count), [hash[4], hash[5], hash[6] | 1])
}

fn slots_for(count: u64) -> u64 {
    count + count / 2
}

pub(crate) struct Table {
    count: u64,
    slots: Vec<[u8; 4]>,
}

impl Table {
    pub(crate) fn for_count(count: u64) -> Self {
        Self { count, slots: vec![EMPTY; slots_for(count) as usize] }
    }

    pub(crate) fn add(&mut self, url: &str, file: u8) {
        let (start, [a, b, c]) = place_of(url, self.count);
        match self.slots[start as usize..].iter_mut().find(|slot| **slot == EMPTY) {
            Some(slot) => *slot = [a, b, c, file],
            None => self.slots.push([a, b, c, file]),
        }
    }

    pub(crate) fn into_bytes(mut self) -> Vec<u8> {
        self.slots.push(EMPTY);
        self.slots.into_flattened()
    }
}

pub(crate) struct Search {
    /// `None` once it has met an empty slot.
    next_slot: Option<u64>,
    hash: [u8; 3],
    files: Vec<u8>,
}

impl Search {
    pub(crate) fn new(url: &str, count: u64) -> Self {
        let (start, hash) = place_of(url, count);
        Self { next_slot: Some(start), hash, files: Vec::new() }
    }

    /// It may reach past the end.
    pub(crate) fn next_range(&self) -> Option<Range<u64>> {
        self.next_slot.map(|slot| slot * SLOT..(slot + SLOTS_READ_AT_ONCE) * SLOT)
    }

    pub(crate) fn read(&mut self, bytes: &[u8]) {
        let slots = bytes.as_chunks::<4>().0;
        let full = slots.iter().take_while(|slot| **slot != EMPTY);
        self.files.extend(full.filter(|slot| slot[..3] == self.hash).map(|slot| slot[3]));
        self.next_slot =
            self.next_slot.filter(|_| !slots.contains(&EMPTY)).map(|slot| slot + SLOTS_READ_AT_ONCE);
    }

    pub(crate) fn files(self) -> impl Iterator<Item = u8> {
        self.files.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_url_is_found_in_its_file_and_no_other_is_found() {
        let count = 20_000;
        let url = |n| format!("http://a.test/{n}");
        let mut table = Table::for_count(count);
        (0..count).for_each(|n| table.add(&url(n), (n / 1000) as u8));
        let bytes = table.into_bytes();
        let files = |n| {
            let mut search = Search::new(&url(n), count);
            while let Some(Range { start, end }) = search.next_range() {
                search.read(&bytes[start as usize..bytes.len().min(end as usize)]);
            }
            Vec::from_iter(search.files())
        };

        assert!((0..count).all(|n| files(n) == [(n / 1000) as u8]));
        assert!((count..2 * count).all(|n| files(n).is_empty()));
    }
}
