//! How a namespace is split, so that several Redis servers can share its work.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Domain;

/// A whole frontier for some of the domains.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Shard(pub u16);

impl Shard {
    /// It has the jobs and the tenants. It has the domains too, unless the namespace is split.
    pub const HOME: Self = Self(0);
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// How many shards have domains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout(pub u16);

impl Layout {
    pub const WHOLE: Self = Self(1);
    pub const ON_A_CLUSTER: Self = Self(16);
    pub const LARGEST: Self = Self(256);

    pub fn is_split(self) -> bool {
        self.0 > 1
    }

    pub fn with_domains(self) -> impl Iterator<Item = Shard> {
        if self.is_split() { 1..=self.0 } else { 0..=0 }.map(Shard)
    }

    /// The home shard comes first.
    pub fn all(self) -> impl Iterator<Item = Shard> {
        (0..=if self.is_split() { self.0 } else { 0 }).map(Shard)
    }

    /// It is part of the stored format.
    pub fn shard_of(self, domain: &Domain) -> Shard {
        if !self.is_split() {
            return Shard::HOME;
        }
        // `www.gov.uk` and `gov.uk` are two domains, but one anchor covers both.
        let digest = Sha256::digest(domain.as_str().trim_start_matches("www."));
        let number = u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]);
        Shard(1 + (number % u32::from(self.0)) as u16)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn domains_lie_evenly_over_the_shards_and_always_in_the_same() {
        let shard = |name: &str| Layout(16).shard_of(&name.parse().unwrap());
        let mut counts = [0; 17];
        (0..16_000).for_each(|n| counts[usize::from(shard(&format!("site-{n}.com")).0)] += 1);

        assert!(counts[0] == 0 && counts[1..].iter().all(|count| (880..1120).contains(count)), "{counts:?}");
        assert_eq!(shard("www.gov.uk"), shard("gov.uk"));
        assert_eq!(shard("example.com"), Shard(7));
    }
}
