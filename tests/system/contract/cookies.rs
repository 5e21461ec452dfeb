//! A job's jar.

use mosey_frontier::limits::JAR_BYTES;
use mosey_frontier::steps::*;
use mosey_model::JobId;

use super::bench::*;

on_both_back_ends!(a_jar_is_one_jobs_and_keeps_the_newest_until_the_job_is_retired);

fn a_jar_is_one_jobs_and_keeps_the_newest_until_the_job_is_retired(bench: Bench) {
    let bench = bench.staffed(FAST);
    let (job, other) = (bench.job(&["a/1"]), bench.job(&["a/1"]));
    let save = |name: &str, cookie: &str| {
        let cookies = vec![JarCookie { name: name.into(), cookie: cookie.into() }];
        bench.run(SaveCookies { job: job.clone(), domain: "a.test".parse().unwrap(), cookies });
    };
    let read = |job: &JobId, domain: &str| {
        bench.run(ReadCookies { job: job.clone(), domain: domain.parse().unwrap() })
    };
    for (name, cookie) in [("a", "1"), ("b", "2"), ("a", "3")] {
        save(name, cookie);
    }
    assert_eq!(read(&job, "a.test"), ["2", "3"]);
    assert!(read(&job, "b.test").is_empty() && read(&other, "a.test").is_empty());
    let large = "x".repeat(JAR_BYTES as usize - 1);
    save("c", &large);
    assert_eq!(read(&job, "a.test"), ["3", &large]);

    bench.order(&job, JobOrder::Cancel);
    while bench.run(bench.retirement(&job)) == Retired::InPart {}
    save("late", "4");
    assert!(read(&job, "a.test").is_empty());
}
