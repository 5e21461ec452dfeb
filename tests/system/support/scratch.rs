//! Temporary folders that are removed even if the test binary is killed.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

/// After a clean run the folder is empty, and the janitor ends at once. Otherwise the second's wait
/// lets the servers die first, so that none writes into a half-removed folder.
const JANITOR: &str = r#"trap '' HUP; read -r _; rmdir -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

/// The janitor's stdin closes when this process ends, however it ends.
static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
    let root = TempDir::with_prefix("mosey-tests-").unwrap().keep();
    let janitor = Command::new("sh")
        .args(["-c", JANITOR, "janitor"])
        .arg(&root)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn();
    (root, janitor.unwrap())
});

pub(crate) fn folder() -> TempDir {
    TempDir::with_prefix_in("t", &ROOT.0).unwrap()
}
