//! A golden file that has been released is never edited. A changed format gets a new file.

use std::fs;
use std::path::Path;

use mosey_model::keys::digest;

use super::golden;

/// Each file or folder, and the start of its digest. A release adds lines, and nothing changes one.
const RELEASED: [(&str, &str); 5] = [
    ("database-1.sql", "d687e6dd0f8ae0a9d9364a7e63175257"),
    ("message-1.json", "5f2491797070ac5912a239e16ce912ef"),
    ("redis-1.jsonl", "5bb0172f0e7546d02796c93e6365277c"),
    ("store-1", "6e61375eaf860d93db50a0784dc7a996"),
    ("release-d569a9b", "96704bd38d76d3415adf57e48392b745"),
];

/// A folder's covers the names and the contents of all that is in it.
fn digest_of(path: &Path) -> String {
    if path.is_file() {
        return digest(fs::read(path).unwrap());
    }
    let mut entries: Vec<_> = fs::read_dir(path).unwrap().map(Result::unwrap).collect();
    entries.sort_by_key(fs::DirEntry::file_name);
    let line =
        |entry: &fs::DirEntry| format!("{} {}\n", entry.file_name().display(), digest_of(&entry.path()));
    digest(entries.iter().map(line).collect::<String>())
}

#[test]
fn no_released_golden_file_has_been_edited() {
    for (name, released) in RELEASED {
        assert_eq!(&digest_of(&golden(name))[..32], released, "{name} was released: restore it from git");
    }
}
