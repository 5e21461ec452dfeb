//! Starts and ends Chromium.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use mosey_model::Fault;
use mosey_runtime::settings::BrowserSettings;
use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::json;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::protocol::DevTools;

/// How the name of its profile starts.
pub(super) const PROFILE: &str = "mosey-browser-";
const NAMES: [&str; 4] = ["chromium", "chromium-browser", "google-chrome", "chrome"];

/// Chromium reads commands from descriptor 3, answers on 4, and ends when they close, as they do however
/// the worker ends. The shell then removes the profile.
const PLUMBING: &str = r#"trap '' HUP; "$@" 3<&0 4>&1 </dev/null >"$0/log" 2>&1; tail -n 2 "$0/log" >&2; rm -rf -- "$0"; kill -s KILL 0"#;

/// What is not intercepted must go through a proxy whose name, like every other, does not resolve.
const NO_NETWORK: [&str; 6] = [
    "--proxy-server=socks5://no-network.invalid:1",
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
];

const FLAGS: [&str; 19] = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--block-new-web-contents",
    "--blink-settings=lazyLoadEnabled=false,defaultTextEncodingName=utf-8",
    "--disable-background-networking",
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-back-forward-cache",
    "--disable-breakpad",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    "--disable-gpu",
    "--disable-renderer-backgrounding",
    "--hide-scrollbars",
    "--mute-audio",
    "--password-store=basic",
];

const DISABLED_FEATURES: [&str; 10] = [
    "HttpsUpgrades",
    "MediaRouter",
    "OptimizationHints",
    "Prerender2",
    "RenderDocument",
    "Translate",
    "WebRtcHideLocalIpsWithMdns",
    // A spare is for one context, and each tab has its own, so nearly every page would start one in vain.
    "SpareRendererForSitePerProcess",
    // With either, each tab has a second renderer, for an address bar that nobody sees.
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxPopup",
];

/// `None` if there is none, or none is wanted.
pub fn find(settings: &BrowserSettings) -> Result<Option<PathBuf>, Fault> {
    match &settings.path {
        _ if settings.tabs == 0 => Ok(None),
        Some(path) => which::which(path)
            .map(Some)
            .map_err(|_| Fault::Fatal(format!("`browser.path` is {}, which is no program", path.display()))),
        None => Ok(NAMES.iter().find_map(|name| which::which(name).ok())),
    }
}

pub(super) struct Chromium {
    pub connection: Arc<DevTools>,
    shell: Child,
    _profile: TempDir,
}

impl Chromium {
    pub(super) async fn start(program: &Path) -> Result<Self, String> {
        let failed = |why: &dyn std::fmt::Display| format!("cannot start {}: {why}", program.display());
        let profile = TempDir::with_prefix(PROFILE).map_err(|error| failed(&error))?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", PLUMBING]).arg(profile.path()).arg(program).args(NO_NETWORK).args(FLAGS);
        command
            .arg(format!("--disable-features={}", DISABLED_FEATURES.join(",")))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .args(geteuid().is_root().then_some("--no-sandbox"));
        // It runs strangers' code, so it gets none of the worker's passwords.
        let kept = ["PATH", "LANG", "TZ", "LD_LIBRARY_PATH", "FONTCONFIG_PATH"]
            .into_iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.env_clear().envs(kept).env("HOME", profile.path()).env("TMPDIR", profile.path());
        // A group of its own, or Ctrl-C would look like a crash and cost its pages an attempt.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut shell = command.spawn().map_err(|error| failed(&error))?;
        let (commands, answers) = shell.stdin.take().zip(shell.stdout.take()).expect("they are piped");
        let started = Self { connection: DevTools::over(commands, answers), shell, _profile: profile };
        match started.connection.call(None, "Browser.getVersion", json!({})).await {
            Ok(_) => Ok(started),
            Err(lost) => {
                Err(failed(&format!("{}; its last words: {:.500}", lost.0, started.kill().await.trim())))
            }
        }
    }

    /// Returns its last words.
    pub(super) async fn kill(self) -> String {
        self.connection.close();
        if let Some(group) = self.shell.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(group, Signal::KILL);
        }
        self.shell
            .wait_with_output()
            .await
            .map(|output| String::from_utf8_lossy(&output.stderr).into())
            .unwrap_or_default()
    }
}
