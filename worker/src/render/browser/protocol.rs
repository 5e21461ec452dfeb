//! The DevTools protocol: JSON messages that end in a zero byte.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Chromium's own limit.
const LONGEST_MESSAGE: u64 = 256 << 20;
const QUEUED_COMMANDS: usize = 64;
/// A tab that falls this far behind is given up.
const QUEUED_EVENTS: usize = 4096;

/// Why a tab or the browser did not do as it was told.
#[derive(Debug)]
pub(crate) struct Lost(pub String);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BrowserEvent {
    id: Option<u64>,
    pub session_id: Option<String>,
    #[serde(default)]
    pub method: String,
    #[serde(default, alias = "result")]
    pub params: Value,
    error: Option<Value>,
}

pub(crate) struct DevTools {
    commands: mpsc::Sender<Vec<u8>>,
    /// `None` once it is closed.
    routes: Mutex<Option<Routes>>,
}

#[derive(Default)]
struct Routes {
    last_id: u64,
    callers: HashMap<u64, oneshot::Sender<BrowserEvent>>,
    /// A tab's session, and those of its frames and workers.
    sessions: HashMap<String, mpsc::Sender<BrowserEvent>>,
}

/// A call that is given up leaves nothing behind.
struct Calling<'a>(&'a DevTools, u64);

impl Drop for Calling<'_> {
    fn drop(&mut self) {
        self.0.routes().as_mut().map(|routes| routes.callers.remove(&self.1));
    }
}

impl DevTools {
    pub(super) fn over(mut to: ChildStdin, from: ChildStdout) -> Arc<Self> {
        let (commands, mut queued) = mpsc::channel::<Vec<u8>>(QUEUED_COMMANDS);
        let connection = Arc::new(Self { commands, routes: Mutex::new(Some(Routes::default())) });
        tokio::spawn(async move {
            while let Some(command) = queued.recv().await
                && to.write_all(&command).await.is_ok()
            {}
        });
        tokio::spawn(connection.clone().read(BufReader::with_capacity(64 << 10, from)));
        connection
    }

    async fn read(self: Arc<Self>, mut from: BufReader<ChildStdout>) {
        loop {
            let mut message = Vec::new();
            if (&mut from).take(LONGEST_MESSAGE).read_until(0, &mut message).await.is_err()
                || message.pop() != Some(0)
            {
                return self.close();
            }
            if let Some(event) = parse(&message)
                && let Some(routes) = &mut *self.routes()
            {
                routes.deliver(event);
            }
        }
    }

    fn routes(&self) -> MutexGuard<'_, Option<Routes>> {
        self.routes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn is_open(&self) -> bool {
        self.routes().is_some()
    }

    pub(super) fn close(&self) {
        self.routes().take();
    }

    pub(super) fn listen(&self, session: &str) -> mpsc::Receiver<BrowserEvent> {
        let (sender, events) = mpsc::channel(QUEUED_EVENTS);
        if let Some(routes) = &mut *self.routes() {
            routes.sessions.retain(|_, tab| !tab.is_closed());
            routes.sessions.insert(session.into(), sender);
        }
        events
    }

    pub(super) async fn call(
        &self,
        session: Option<&str>,
        method: &str,
        params: Value,
    ) -> Result<Value, Lost> {
        let gone = || Lost("the browser has ended".into());
        let (caller, answer) = oneshot::channel();
        let id = self.routes().as_mut().map(|routes| {
            routes.last_id += 1;
            routes.callers.insert(routes.last_id, caller);
            routes.last_id
        });
        let calling = Calling(self, id.ok_or_else(gone)?);
        let mut command = json!({ "id": calling.1, "method": method });
        command["params"] = params;
        if let Some(session) = session {
            command["sessionId"] = session.into();
        }
        let exchange = async {
            self.commands.send(format!("{command}\0").into_bytes()).await.ok()?;
            answer.await.ok()
        };
        match tokio::time::timeout(TIMEOUT, exchange)
            .await
            .map_err(|_| Lost(format!("the browser does not answer {method}")))?
            .ok_or_else(gone)?
        {
            BrowserEvent { error: Some(error), .. } => {
                Err(Lost(format!("the browser refused {method}: {}", error["message"])))
            }
            BrowserEvent { params, .. } => Ok(params),
        }
    }
}

/// A page's text may have half of a surrogate pair, which JSON allows and a `String` does not.
fn parse(message: &[u8]) -> Option<BrowserEvent> {
    static ESCAPES: std::sync::LazyLock<regex::bytes::Regex> = std::sync::LazyLock::new(|| {
        let pattern = r"(?i-u)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..";
        regex::bytes::Regex::new(pattern).expect("the pattern is a constant")
    });
    serde_json::from_slice(message)
        .or_else(|_| serde_json::from_slice(&ESCAPES.replace_all(message, b"$1")))
        .ok()
}

impl Routes {
    fn deliver(&mut self, event: BrowserEvent) {
        if let Some(caller) = event.id.and_then(|id| self.callers.remove(&id)) {
            return drop(caller.send(event));
        }
        let tab = event.session_id.as_ref().and_then(|session| self.sessions.get(session)).cloned();
        let child = event.params["sessionId"].as_str();
        match (event.method.as_str(), child, &tab) {
            ("Target.attachedToTarget", Some(child), Some(tab)) => {
                drop(self.sessions.insert(child.into(), tab.clone()))
            }
            ("Target.detachedFromTarget", Some(child), _) => drop(self.sessions.remove(child)),
            _ => {}
        }
        if let Some(tab) = tab.filter(|_| event.id.is_none())
            && tab.try_send(event).is_err()
        {
            self.sessions.retain(|_, other| !other.same_channel(&tab));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_of_a_surrogate_pair_is_left_out_and_the_message_is_read() {
        let event = parse(br#"{"id":1,"result":"a\ud83d\ude00b\ud83dc\\ud83d"}"#).unwrap();
        assert_eq!(event.params, "a😀bc\\ud83d");
    }
}
