//! What a rendered page has loaded, for a job that keeps its assets.
//!
//! A site's pages share their files, so those become assets of the job, each with one record. Any other answer
//! is the page's own, and is stored behind it.

use mosey_store::Spool;
use url::Url;

use crate::rendering::Rendering;

const MOST_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub(super) struct Loads {
    pub files: Vec<Url>,
    members: Vec<Spool>,
    bytes: u64,
}

impl Loads {
    /// `length` is that of the reply's body.
    pub(super) fn add(&mut self, member: Spool, length: u64) {
        self.bytes += length;
        self.members.extend((self.bytes <= MOST_BYTES).then_some(member));
    }

    pub(super) fn add_to(self, rendering: &mut Rendering) {
        let note =
            || format!("only the first {} MiB of what its scripts loaded were stored", MOST_BYTES >> 20);
        rendering.notes.extend((self.bytes > MOST_BYTES).then(note));
        (rendering.files, rendering.loaded) = (self.files, self.members);
    }
}
