//! Internal to mosey, with no stable API: bodies in WARC files, the summaries of `jobs` and their `records`,
//! the `journal`, [`standing`] schedules and streams, and a fleet's `orders` and `segments` of waiting URLs, in a `folder` or on `s3`.
//! `docs/formats.md` has the layout.
#![doc(hidden)]

mod address;
mod fleets;
mod folder;
mod housekeeping;
mod identity;
mod index;
mod jobs;
mod journal;
mod leftovers;
mod objects;
mod orders;
pub mod permissions;
mod purged;
mod purges;
mod records;
mod reserve;
mod s3;
mod segments;
mod spool;
pub mod standing;
mod store;
pub mod warc;

pub use crate::address::StoreAddress;
pub use crate::jobs::{JobFile, Summary};
pub use crate::journal::JournalFiles;
pub use crate::leftovers::LeftoverKind;
pub use crate::objects::{PIECE, WarcWriter};
pub use crate::purged::Purges;
pub use crate::purges::{Capture, PURGE_NOTICE};
pub use crate::records::{RECORDS_IN_AN_INDEX, RecordFile};
pub use crate::segments::{Block, Segments};
pub use crate::spool::{Spool, spool, spool_for};
pub use crate::store::Store;
