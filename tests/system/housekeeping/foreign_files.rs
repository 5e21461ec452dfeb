//! `gc`, `delete` and the mending of torn files, in a folder that holds other files too.

use std::fs;

use super::copy_released_store;
use crate::support::archive;
use crate::support::prelude::*;

/// The start of a gzip member, as a torn WARC file ends.
const TORN: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\0\x03";

fn put(lab: &Lab, name: &str, content: &[u8]) {
    let path = lab.store().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

#[test]
fn what_mosey_did_not_write_is_neither_removed_nor_cut() {
    let origin = Origin::plain(&[A]);
    let lab = Lab::quick(json!({}));
    let earlier: [(&str, &[u8]); 9] = [
        ("warc/wget-2019.warc.gz", TORN),
        ("warc/heritrix.warc.gz", TORN),
        ("open/wget-2019", b""),
        ("open/a", b"matches part of every WARC file's name"),
        ("open/tasks/1.txt", b"mine"),
        ("journal/2019/diary.txt", b"mine"),
        ("journal/2019-01-01T00/diary.txt", b"mine"),
        ("journal/1999.txt", b"mine"),
        ("fleets/lorries.csv", b"mine"),
    ];
    earlier.iter().for_each(|(name, content)| put(&lab, name, content));
    let job = lab.job(&origin.urls(A, 1), &[]);
    let beside_records = ["notes.txt", "my-records-2019.jsonl.gz"].map(|name| format!("jobs/{job}/{name}"));
    beside_records.iter().for_each(|name| put(&lab, name, b"mine"));
    let body_file = lab.export(&job).remove(0).warc.unwrap().file;
    assert_eq!(lab.json(&["audit", A, "--since", "100years"])["requests"], 2);

    lab.ok(&["gc"]);
    lab.ok(&["delete", &job]);
    let removed = lab.run(&["gc", "--older-than", "0s"]).exits(0).says("warc/heritrix.warc.gz").text();

    assert_eq!(removed, body_file);
    for (name, content) in earlier {
        assert_eq!(fs::read(lab.store().join(name)).unwrap(), content, "{name}");
    }
    assert!(beside_records.iter().all(|name| lab.store().join(name).exists()));
    lab.run(&["export"]).exits(1).says("there is no job yet");
}

#[test]
fn another_stores_warc_files_stay_whichever_version_wrote_them() {
    let origin = Origin::plain(&[A]);
    let [ours, other, released] = [(); 3].map(|()| Lab::quick(json!({})));
    ours.job(&origin.urls(A, 1), &[]);
    other.job(&origin.urls(A, 1), &[]);
    copy_released_store(&released);
    let mut copies = Vec::new();
    for file in [other.store(), released.store()].iter().flat_map(|store| archive::files(store)) {
        let copy = ours.store().join("warc").join(file.file_name().unwrap());
        fs::copy(file, &copy).unwrap();
        copies.push(copy);
    }

    ours.run(&["gc", "--older-than", "0s"]).exits(0).says("Kept 2 unused WARC files");

    let mut left = archive::files(&ours.store());
    left.sort();
    copies.sort();
    assert_eq!(left, copies);
}

#[test]
fn a_released_stores_own_warc_file_goes_with_its_last_job() {
    let lab = Lab::quick(json!({}));
    let job = copy_released_store(&lab);
    lab.ok(&["delete", &job]);
    lab.run(&["gc", "--dry-run"]).exits(0).says("Would remove 0 jobs and 1 WARC file");
    lab.ok(&["gc"]);
    assert!(archive::files(&lab.store()).is_empty());
    assert!(!lab.store().join(format!("deleted/{job}.txt.gz")).exists());

    let lab = Lab::quick(json!({}));
    let job = copy_released_store(&lab);
    // The machine's clock may be behind the one that the job ended by.
    let summary = lab.store().join(format!("jobs/{job}/job.json"));
    let mut stored: Value = serde_json::from_slice(&fs::read(&summary).unwrap()).unwrap();
    stored["job"]["ended"] = 1.into();
    fs::write(summary, stored.to_string()).unwrap();
    lab.run(&["gc", "--older-than", "1d"]).exits(0).says("Removed 1 job and 1 WARC file");
    assert!(archive::files(&lab.store()).is_empty());
}

#[test]
fn a_job_whose_records_are_damaged_can_be_deleted() {
    let lab = Lab::quick(json!({}));
    let job = copy_released_store(&lab);
    put(&lab, &format!("jobs/{job}/records-000000000000.jsonl.gz"), TORN);

    lab.ok(&["delete", &job]);

    assert_eq!(lab.json(&["jobs"]), json!([]));
}
