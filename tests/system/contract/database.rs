//! What SQLite alone has to get right: writes that fail, as on a full disk.

use mosey_frontier::limits::STRIKES;
use mosey_frontier::steps::*;
use mosey_model::report::Report;
use rusqlite::Connection;

use super::bench::*;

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
