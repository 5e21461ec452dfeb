//! Internal to mosey, with no stable API: bodies in WARC files, the records and summaries of `jobs`, the
//! `journal`, and a fleet's `orders`, in a `folder` or on `s3`. `docs/formats.md` has the layout.
#![doc(hidden)]

mod address;
mod folder;
mod housekeeping;
mod identity;
mod jobs;
mod journal;
mod objects;
mod orders;
pub mod permissions;
mod s3;
mod spool;
mod store;
pub mod warc;

pub use crate::address::StoreAddress;
pub use crate::jobs::{JobFile, Summary};
pub use crate::journal::hour_of;
pub use crate::objects::{PIECE, WarcWriter};
pub use crate::spool::{Spool, spool};
pub use crate::store::Store;
