//! The store's id, and the names of WARC files, which show that it wrote them.

use std::io;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Serialize, Deserialize)]
pub(crate) struct Identity {
    pub version: u32,
    pub id: String,
}

fn new_warc_name() -> String {
    format!("warc/{}.warc.gz", uuid::Uuid::now_v7())
}

/// The start of the store's id. It ends the name of each WARC file that the store writes.
pub(crate) struct Signature(String);

/// Who wrote a WARC file, as far as its name tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Provenance {
    ThisStore,
    /// Version 0.1.0 signed no names, so it may be from any store of that age.
    Unsigned,
    Foreign,
}

impl Signature {
    pub(crate) fn of(store_json: &[u8]) -> io::Result<Self> {
        let identity: Identity = serde_json::from_slice(store_json)?;
        Ok(Self(identity.id.chars().take(8).collect()))
    }

    /// `stem` is a WARC file's name without its folder and its ending.
    pub(crate) fn provenance(&self, stem: &str) -> Provenance {
        let is_uuid = |text: &str| {
            Uuid::try_parse(text).is_ok_and(|id| id.get_version_num() == 7 && id.to_string() == text)
        };
        match stem.rsplit_once('-') {
            Some((id, signature)) if signature == self.0 && is_uuid(id) => Provenance::ThisStore,
            _ if is_uuid(stem) => Provenance::Unsigned,
            _ => Provenance::Foreign,
        }
    }

    pub(crate) fn provenance_of_file(&self, file: &str) -> Provenance {
        warc_stem(file).map_or(Provenance::Foreign, |stem| self.provenance(stem))
    }
}

pub(crate) fn signed_warc_name(store_json: &[u8]) -> io::Result<String> {
    let Signature(signature) = Signature::of(store_json)?;
    Ok(new_warc_name().replace(".warc.gz", &format!("-{signature}.warc.gz")))
}

pub(crate) fn warc_stem(file: &str) -> Option<&str> {
    file.strip_prefix("warc/")?.strip_suffix(".warc.gz")
}

#[cfg(test)]
mod tests {
    use super::*;

    const OURS: &[u8] = br#"{"version": 1, "id": "0123abcd-0000-4000-8000-000000000000"}"#;

    const THEIRS: &[u8] = br#"{"version": 1, "id": "4567cdef-0000-4000-8000-000000000000"}"#;

    #[test]
    fn a_warc_files_name_tells_which_store_wrote_it() {
        let provenance = |file: &str| Signature::of(OURS).unwrap().provenance_of_file(file);

        assert_eq!(provenance(&signed_warc_name(OURS).unwrap()), Provenance::ThisStore);
        assert_eq!(provenance(&new_warc_name()), Provenance::Unsigned);
        for file in [
            &signed_warc_name(THEIRS).unwrap(),
            &format!("warc/{}.warc.gz", Uuid::new_v4()),
            "warc/wget-0123abcd.warc.gz",
            "warc/notes.txt",
        ] {
            assert_eq!(provenance(file), Provenance::Foreign, "{file}");
        }
    }
}
