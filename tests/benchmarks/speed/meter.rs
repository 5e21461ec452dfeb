//! CPU time and memory, from /proc.

use std::fs;

use rustix::process::Pid;

use crate::support::process::descendants;

const TICKS_IN_A_SECOND: f64 = 100.0;

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Seconds that the whole machine has been busy.
pub(crate) fn machine_cpu() -> f64 {
    let stat = fs::read_to_string("/proc/stat").unwrap();
    let ticks: Vec<f64> =
        stat.split_whitespace().skip(1).take(7).map(|ticks| ticks.parse().unwrap()).collect();
    (ticks[..3].iter().sum::<f64>() + ticks[5] + ticks[6]) / TICKS_IN_A_SECOND
}

/// In seconds, with the processes below it.
pub(crate) fn cpu(pid: Pid) -> f64 {
    let own = |pid: Pid| {
        let stat = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero())).unwrap_or_default();
        let fields = stat.rsplit(')').next().unwrap().split_whitespace();
        fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_IN_A_SECOND
    };
    own(pid) + descendants(pid).into_iter().map(|(pid, _)| own(pid)).sum::<f64>()
}

pub(crate) fn open_files(pid: Pid) -> usize {
    fs::read_dir(format!("/proc/{}/fd", pid.as_raw_nonzero())).unwrap().count()
}
