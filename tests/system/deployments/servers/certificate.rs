//! A server's certificate for 127.0.0.1, in files.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::support::origin::tls::Authority;
use crate::support::scratch;

pub(crate) struct Certificate {
    pub(crate) authority_pem: String,
    folder: TempDir,
}

impl Certificate {
    pub(crate) fn new() -> Self {
        let (authority, folder) = (Authority::new(), scratch::folder());
        let (certificate, key) = authority.certify("127.0.0.1");
        let made = Self { authority_pem: authority.pem, folder };
        for (path, pem) in made.paths().iter().zip([&made.authority_pem, &certificate, &key]) {
            fs::write(path, pem).unwrap();
        }
        made
    }

    /// Of the authority, the certificate and its key.
    pub(crate) fn paths(&self) -> [PathBuf; 3] {
        ["authority.pem", "certificate.pem", "key.pem"].map(|name| self.folder.path().join(name))
    }
}
