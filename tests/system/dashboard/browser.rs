//! Headless Chromium, driven through the DevTools protocol on a pipe.

use std::io::Write;
use std::process::{ChildStdin, Stdio};

use tempfile::TempDir;

use crate::support::prelude::*;
use crate::support::process::{self, Process};
use crate::support::scratch;

/// Chromium reads commands from descriptor 3 and answers on 4.
const PLUMBING: &str = r#"exec "$@" 3<&0 4>&1 1>&2 </dev/null"#;

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--window-size=1280,1000",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub(super) struct Browser {
    process: Process,
    commands: ChildStdin,
    last_id: u64,
    /// Of its one tab.
    session: Option<Value>,
    _profile: TempDir,
}

impl Browser {
    /// It can reach nothing but 127.0.0.1, which every name under `.test` stands for.
    pub(super) fn at(url: &str) -> Self {
        let profile = scratch::folder();
        let mut command = process::command("sh");
        command.args(["-c", PLUMBING, "sh"]).arg(process::installed("chromium")).args(FLAGS);
        command.arg(format!("--user-data-dir={}", profile.path().display())).stdin(Stdio::piped());
        // A killed Chromium leaves its temporary files behind.
        command.env("TMPDIR", profile.path());
        if rustix::process::geteuid().is_root() {
            command.arg("--no-sandbox");
        }
        let mut process = Process::spawn(command);
        let mut browser =
            Self { commands: process.stdin(), process, last_id: 0, session: None, _profile: profile };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached =
            browser.call("Target.attachToTarget", json!({ "targetId": tab["targetId"], "flatten": true }));
        browser.session = Some(attached["sessionId"].clone());
        browser.open(url);
        browser
    }

    fn try_call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut command = json!({ "id": self.last_id, "method": method, "params": params });
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        self.commands.write_all(format!("{command}\0").as_bytes()).unwrap();
        let mut reply = None;
        wait_until(&format!("Chromium to answer {method}"), 2.0 * PATIENCE, || {
            assert!(self.process.is_alive(), "Chromium ended");
            let output = self.process.stdout();
            let newest = output.rsplit('\0').take(50);
            reply = newest
                .filter_map(|message| serde_json::from_str::<Value>(message).ok())
                .find(|message| message["id"] == self.last_id);
            reply.is_some()
        });
        reply.unwrap()
    }

    #[track_caller]
    pub(super) fn call(&mut self, method: &str, params: Value) -> Value {
        let mut reply = self.try_call(method, params);
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }

    #[track_caller]
    pub(super) fn open(&mut self, url: &str) {
        let navigation = self.call("Page.navigate", json!({ "url": url }));
        assert!(navigation["errorText"].is_null(), "{url}: {navigation}");
        self.await_that("document.readyState == 'complete' && location.href != 'about:blank'");
    }

    /// Null if it throws, or if the tab is between two pages.
    pub(super) fn eval(&mut self, script: &str) -> Value {
        let params = json!({ "expression": script, "returnByValue": true, "awaitPromise": true });
        self.try_call("Runtime.evaluate", params)["result"]["result"]["value"].take()
    }

    #[track_caller]
    pub(super) fn await_that(&mut self, script: &str) {
        wait_until(script, PATIENCE, || self.eval(script) == true);
    }

    /// The text of the view, as the page gets it.
    pub(super) fn view(&mut self) -> String {
        let view =
            self.eval("import('./dashboard/page/api.js').then(api => api.readView({})).then(JSON.stringify)");
        view.as_str().unwrap().into()
    }

    /// What a person can read in the first element that matches.
    pub(super) fn text(&mut self, selector: &str) -> String {
        let script = format!("(e => e.checkVisibility() ? e.innerText : '')({})", element(selector));
        self.eval(&script).as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub(super) fn await_text(&mut self, selector: &str, words: &str) {
        wait_until(&format!("{words:?} in {selector}"), PATIENCE, || self.text(selector).contains(words));
    }

    pub(super) fn count(&mut self, selector: &str) -> u64 {
        self.eval(&format!("document.querySelectorAll({}).length", json!(selector))).as_u64().unwrap()
    }

    /// With the mouse, once the element is there, usable and not covered.
    #[track_caller]
    pub(super) fn click(&mut self, selector: &str) {
        let script = format!(
            "(e => {{
                e.scrollIntoView({{ block: 'center' }});
                const box = e.getBoundingClientRect(), x = box.x + box.width / 2, y = box.y + box.height / 2;
                return e.ariaDisabled != 'true' && e.contains(document.elementFromPoint(x, y)) && [x, y];
            }})({})",
            element(selector)
        );
        let mut point = Value::Null;
        wait_until(&format!("{selector} to be clickable"), PATIENCE, || {
            point = self.eval(&script);
            point.is_array()
        });
        for kind in ["mousePressed", "mouseReleased"] {
            let event =
                json!({ "type": kind, "x": point[0], "y": point[1], "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// Replaces a field's text, and presses Enter.
    #[track_caller]
    pub(super) fn enter(&mut self, selector: &str, text: &str) {
        self.fill(selector, text);
        let key = json!({ "type": "keyDown", "key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13 });
        self.call("Input.dispatchKeyEvent", key);
    }

    #[track_caller]
    pub(super) fn fill(&mut self, selector: &str, text: &str) {
        self.click(selector);
        self.eval("document.activeElement.select()");
        self.call("Input.insertText", json!({ "text": text }));
    }
}

fn element(selector: &str) -> String {
    format!("document.querySelector({})", json!(selector))
}
