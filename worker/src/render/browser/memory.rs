//! Ends a renderer that holds too much memory. Chromium bounds only a script's heap, and not its buffers.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::protocol::DevTools;

const MOST_KIBIBYTES: u64 = 800 << 10;

/// Its tab then counts as crashed. Only Linux has the figures.
pub(super) async fn end_swollen_renderers(connection: &DevTools) {
    let Ok(listed) = connection.call(None, "SystemInfo.getProcessInfo", json!({})).await else { return };
    let renderers = listed["processInfo"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|process| process["type"] == "renderer");
    for pid in renderers.filter_map(|process| Pid::from_raw(process["id"].as_i64()?.try_into().ok()?)) {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", pid.as_raw_nonzero())).unwrap_or_default();
        let own = status
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok());
        // A browser in a container of its own has ids that mean other processes here.
        if own > Some(MOST_KIBIBYTES) && is_renderer(pid) {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}

fn is_renderer(pid: Pid) -> bool {
    let command = std::fs::read(format!("/proc/{}/cmdline", pid.as_raw_nonzero())).unwrap_or_default();
    let command = String::from_utf8_lossy(&command);
    command.contains("--type=renderer") && command.contains(super::process::PROFILE)
}
