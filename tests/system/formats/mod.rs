//! Golden files of all that mosey stores. Each is held two ways: today's code must write it, and must
//! read it. A format that changes gets a new version and a new file, and the old file must still open.

mod frontier;
mod frozen;
mod interface;
mod redis_dump;
mod sqlite_dump;
mod store;
mod upgrade;

use std::path::{Path, PathBuf};

use mosey_runtime::queue::Message;

use crate::support::process;

fn golden(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/system/formats/golden").join(name)
}

fn copy_golden(name: &str, to: &Path) {
    let mut copy = process::command("cp");
    copy.arg("-r").arg(golden(name)).arg(to);
    process::run(copy).exits(0);
}

fn read_golden(name: &str) -> String {
    std::fs::read_to_string(golden(name)).unwrap()
}

#[track_caller]
fn assert_golden(name: &str, written: &str) {
    let copy = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::write(&copy, written).unwrap();
    assert!(
        read_golden(name) == written,
        "the format has changed: diff {} {}",
        golden(name).display(),
        copy.display()
    );
}

#[test]
fn a_queued_message_is_read_and_written_as_in_version_1() {
    let messages = Message::decode(read_golden("message-1.json").as_bytes()).unwrap();
    assert_eq!((messages[1].ticket.as_str(), messages[1].domain.as_str()), ("5eed.2", "a.test"));
    assert_golden("message-1.json", &(String::from_utf8(messages[0].encode(&messages[1..])).unwrap() + "\n"));
}

#[test]
fn a_newer_message_is_refused_by_name() {
    let refusal = Message::decode(br#"{"version":2,"work":[]}"#).unwrap_err().to_string();
    assert!(refusal.contains("format version 2"), "{refusal}");
}
