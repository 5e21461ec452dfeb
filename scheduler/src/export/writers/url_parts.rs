//! The parts of a URL that its file is named by. None of them is safe as a name yet.

use mosey_model::task::mark_of;
use url::Url;

/// Its folders, of which the host is the first, and its own name.
pub(super) fn split(url: &Url) -> (Vec<&str>, &str) {
    let mut folders: Vec<_> = url.path_segments().into_iter().flatten().collect();
    let last = folders.pop().filter(|last| !last.is_empty()).unwrap_or("index");
    folders.insert(0, url.authority());
    (folders, last)
}

/// Tells apart the URLs that want one name.
pub(super) fn mark(url: &Url) -> String {
    data_encoding::HEXLOWER.encode(&mark_of(url.as_str()).as_bytes()[..8])
}
