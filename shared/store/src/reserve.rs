//! A file that holds a little of a folder's disk. `delete` and `gc` have to write before they can free anything,
//! so on a full disk they use its room.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::permissions::Access;
use crate::{Store, StoreAddress};

const NAME: &str = ".mosey-reserve";
const BYTES: u64 = 1 << 20;

fn fill(folder: &Path, path: &Path) -> io::Result<()> {
    let mut file = Access::of(folder)?.create_file(path)?;
    // Random, or a file system that compresses would keep no room for it.
    let noise: Vec<u8> = (0..BYTES / 16).flat_map(|_| uuid::Uuid::new_v4().into_bytes()).collect();
    file.write_all(&noise).inspect_err(|_| drop(fs::remove_file(path)))
}

impl Store {
    fn reserve(&self) -> Option<(&Path, PathBuf)> {
        let StoreAddress::Folder(folder) = self.address() else { return None };
        Some((folder, folder.join(NAME)))
    }

    /// If there is room for it.
    pub fn keep_reserve(&self) {
        if let Some((folder, path)) = self.reserve().filter(|(_, path)| !path.exists()) {
            let _ = fill(folder, &path);
        }
    }

    /// Returns whether there was one.
    pub fn spend_reserve(&self) -> bool {
        self.reserve().is_some_and(|(_, path)| fs::remove_file(path).is_ok())
    }
}
