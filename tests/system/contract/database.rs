//! What SQLite alone has to get right: writes that fail, as on a full disk.

use mosey_frontier::limits::STRIKES;
use mosey_frontier::steps::*;
use mosey_model::report::Report;
use rusqlite::Connection;

use super::bench::*;
use crate::support::scratch;

fn file(bench: &Bench, name: &str) -> std::path::PathBuf {
    let Home::Sqlite(folder) = &bench.home else { panic!("not SQLite") };
    folder.path().join(name)
}

#[test]
fn a_release_that_could_not_be_written_keeps_its_verdict_when_it_is_repeated() {
    let bench = Bench::sqlite().staffed(FAST);
    bench.job(&["a/1"]);
    let issued = bench.dispatch().remove(0);
    let report = Report { domain: failed(STRIKES, ms(4000), trouble()), ..Report::default() };
    let release = Release { permit: bench.permit(&issued), charge: charge(&issued), address: None, report };
    let database = Connection::open(file(&bench, "frontier.sqlite")).unwrap();

    let refuse = "CREATE TRIGGER refuse BEFORE INSERT ON cells BEGIN SELECT RAISE(ABORT, 'no room'); END";
    database.execute_batch(refuse).unwrap();
    assert!(bench.try_run(release.clone()).is_err());
    database.execute_batch("DROP TRIGGER refuse").unwrap();

    assert!(bench.run(release).paused);
}

#[test]
fn a_scrub_that_fails_fails_its_purge_and_is_made_up_for_after_a_restart() {
    let has_title = |bench: &Bench| {
        let files = ["frontier.sqlite", "frontier.sqlite-wal"].map(|name| std::fs::read(file(bench, name)));
        files.iter().flatten().any(|bytes| String::from_utf8_lossy(bytes).contains("a purged title"))
    };
    let mut bench = Bench::sqlite().staffed(FAST);
    let entry = Some(r#"{"h":"a purged title"}"#.into());
    bench.run(CacheChange { key: "key".into(), entry, life: ms(9000) });
    let database = Connection::open(file(&bench, "frontier.sqlite")).unwrap();
    // Only VACUUM, which makes every table anew, minds a collation that does not exist.
    let obstruct = "CREATE TABLE obstacle (a TEXT); PRAGMA writable_schema = ON;
        UPDATE sqlite_schema SET sql = 'CREATE TABLE obstacle (a TEXT COLLATE missing)' WHERE name = 'obstacle'";
    database.execute_batch(obstruct).unwrap();

    assert!(bench.try_run(ScrubCache { part: 0 }).is_err());
    bench.sweep();
    assert!(has_title(&bench));

    database.execute_batch("DROP TABLE obstacle").unwrap();
    let restarted = Bench::at(std::mem::replace(&mut bench.home, Home::Sqlite(scratch::folder())));
    drop(bench);
    restarted.sweep();
    assert!(!has_title(&restarted));
}
