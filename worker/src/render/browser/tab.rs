//! A tab in a context of its own, so with its own cookies and storage.

use std::sync::Arc;
use std::time::Duration;

use data_encoding::BASE64;
use mosey_model::job::Mode;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::protocol::{BrowserEvent, DevTools, Lost};

const WIDTH: u32 = 1280;
const HEIGHT: u32 = 800;
const CLEAR_TIMEOUT: Duration = Duration::from_secs(2);
const FLATTEN: &str = include_str!("flatten.js");
/// Caches, buckets and files exist only in a secure context.
const HAS_STORED: &str = "(async () => {
    const files = await navigator.storage?.getDirectory();
    const lists = await Promise.all([
        indexedDB.databases(),
        window.caches?.keys(),
        navigator.storageBuckets?.keys(),
    ]);
    return [localStorage, sessionStorage, window.name, ...lists].some(list => list?.length > 0)
        || (files !== undefined && !(await files.keys().next()).done);
})()";

pub(crate) type Events = mpsc::Receiver<BrowserEvent>;

pub(crate) struct Tab {
    connection: Arc<DevTools>,
    context: Value,
    session: String,
    /// Also that of its main frame.
    pub id: String,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

impl Tab {
    /// In pixels. Chromium cannot draw a larger picture at once.
    pub(crate) const TALLEST: f64 = 16_384.0;
    pub(crate) const WIDEST: f64 = Self::TALLEST / 4.0;

    pub(super) async fn open(connection: Arc<DevTools>) -> Result<(Self, Events), Lost> {
        let context =
            connection.call(None, "Target.createBrowserContext", json!({})).await?["browserContextId"].take();
        let mut tab = Self {
            connection: connection.clone(),
            context: context.clone(),
            session: String::new(),
            id: String::new(),
        };
        connection
            .call(
                None,
                "Browser.setDownloadBehavior",
                json!({ "behavior": "deny", "browserContextId": context }),
            )
            .await?;
        tab.id = text(
            &connection
                .call(
                    None,
                    "Target.createTarget",
                    json!({ "url": "about:blank", "browserContextId": context }),
                )
                .await?["targetId"],
        );
        tab.session = text(
            &connection
                .call(None, "Target.attachToTarget", json!({ "targetId": tab.id, "flatten": true }))
                .await?["sessionId"],
        );
        let events = connection.listen(&tab.session);
        let screen = json!({ "width": WIDTH, "height": HEIGHT, "deviceScaleFactor": 1, "mobile": false });
        tokio::try_join!(
            tab.call("Page.enable", json!({})),
            tab.call("Emulation.setDeviceMetricsOverride", screen),
            tab.intercept(&tab.session)
        )?;
        Ok((tab, events))
    }

    pub(crate) async fn call(&self, method: &str, params: Value) -> Result<Value, Lost> {
        self.call_in(&self.session, method, params).await
    }

    pub(crate) async fn call_in(&self, session: &str, method: &str, params: Value) -> Result<Value, Lost> {
        self.connection.call(Some(session), method, params).await
    }

    /// For what all of its frames share.
    pub(crate) async fn call_in_context(&self, method: &str, mut params: Value) -> Result<Value, Lost> {
        params["browserContextId"] = self.context.clone();
        self.connection.call(None, method, params).await
    }

    async fn intercept(&self, session: &str) -> Result<(), Lost> {
        let children = json!({ "autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true });
        tokio::try_join!(
            self.call_in(session, "Fetch.enable", json!({})),
            self.call_in(session, "Target.setAutoAttach", children)
        )
        .map(drop)
    }

    /// Whatever is not a request. It returns false if the tab has crashed.
    pub(crate) async fn handle(
        &self,
        BrowserEvent { session_id, method, params, .. }: &BrowserEvent,
    ) -> bool {
        let child = params["sessionId"].as_str().unwrap_or_default();
        let _ = match method.as_str() {
            "Inspector.targetCrashed" => return session_id.as_ref() != Some(&self.session),
            "Page.javascriptDialogOpening" => {
                self.call(
                    "Page.handleJavaScriptDialog",
                    json!({ "accept": params["type"] == "beforeunload" }),
                )
                .await
            }
            "Target.attachedToTarget" => {
                // A worker's requests come with its page's. A service worker's come nowhere, so it never starts.
                if params["targetInfo"]["type"] == "iframe" {
                    let _ = self.intercept(child).await;
                }
                self.call_in(child, "Runtime.runIfWaitingForDebugger", json!({})).await
            }
            _ => return true,
        };
        true
    }

    /// Leaves the page, and gives the events of the next, with none of this one's among them.
    /// `None` if the page does not let go or the tab has crashed.
    pub(super) async fn clear(&self, events: Events) -> Option<Events> {
        let clear = async {
            self.leave(events).await?;
            let events = self.connection.listen(&self.session);
            self.call("Fetch.enable", json!({})).await.ok()?;
            Some(events)
        };
        tokio::time::timeout(CLEAR_TIMEOUT, clear).await.ok()?
    }

    async fn leave(&self, mut events: Events) -> Option<()> {
        let leave = async {
            self.call("Page.navigate", json!({ "url": "about:blank" })).await.ok()?;
            // That is answered before the page has gone, and this after.
            if self.evaluate("location.href").await.ok()? != Ok("about:blank".into()) {
                return None;
            }
            self.call("Page.resetNavigationHistory", json!({})).await.ok()?;
            // Its requests can come later still, and say nothing of whose they are. From here
            // on they are not intercepted, even after `Fetch.enable`, so they fail for want of a network.
            self.call("Fetch.disable", json!({})).await.ok()
        };
        let answer = async {
            while let Some(event) = events.recv().await
                && self.handle(&event).await
            {}
        };
        tokio::select! {
            left = leave => left.map(drop),
            () = answer => None,
        }
    }

    /// `Err` inside is the script's own.
    pub(crate) async fn evaluate(&self, script: &str) -> Result<Result<Value, ()>, Lost> {
        let params = json!({ "expression": script, "returnByValue": true, "awaitPromise": true });
        let mut answer = self.call("Runtime.evaluate", params).await?;
        Ok(if answer["exceptionDetails"].is_null() { Ok(answer["result"]["value"].take()) } else { Err(()) })
    }

    pub(crate) async fn document(&self) -> Result<String, Lost> {
        // In a world of its own, where the page's scripts have changed nothing.
        // Without a name each call would add a world, and Chromium makes them all again for every later page.
        let world = json!({ "frameId": self.id, "worldName": "mosey" });
        let world = self.call("Page.createIsolatedWorld", world).await?;
        let flatten =
            json!({ "expression": FLATTEN, "contextId": world["executionContextId"], "returnByValue": true });
        if let Value::String(flat) = self.call("Runtime.evaluate", flatten).await?["result"]["value"].take() {
            return Ok(flat);
        }
        let root = self.call("DOM.getDocument", json!({ "depth": 0 })).await?["root"]["backendNodeId"].take();
        Ok(text(&self.call("DOM.getOuterHTML", json!({ "backendNodeId": root })).await?["outerHTML"]))
    }

    /// Whether it has no cookies, and the origin of the page that it shows has stored nothing.
    pub(crate) async fn is_stateless(&self) -> Result<bool, Lost> {
        let (cookies, has_stored) = tokio::try_join!(
            self.call_in_context("Storage.getCookies", json!({})),
            self.evaluate(HAS_STORED)
        )?;
        Ok(cookies["cookies"] == json!([]) && has_stored == Ok(false.into()))
    }

    /// With that of shadow trees, form fields, and frames of the same site.
    pub(crate) async fn all_text(&self) -> Result<String, Lost> {
        let snapshot = self.call("DOMSnapshot.captureSnapshot", json!({ "computedStyles": [] })).await?;
        Ok(snapshot["strings"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect::<Vec<_>>()
            .join("\n"))
    }

    /// Its bytes, and whether they are all of the page.
    pub(crate) async fn picture(&self, mode: Mode) -> Result<(Vec<u8>, bool), Lost> {
        let (taken, is_whole) = if mode == Mode::Pdf {
            (self.call("Page.printToPDF", json!({ "printBackground": true })).await?, true)
        } else {
            let size = self.call("Page.getLayoutMetrics", json!({})).await?["cssContentSize"].take();
            let [width, height] =
                ["width", "height"].map(|side| size[side].as_f64().unwrap_or_default().ceil().max(1.0));
            let clip = json!({ "x": 0, "y": 0, "width": width.min(Self::WIDEST), "height": height.min(Self::TALLEST), "scale": 1 });
            let taken = self
                .call("Page.captureScreenshot", json!({ "clip": clip, "captureBeyondViewport": true }))
                .await?;
            (taken, width <= Self::WIDEST && height <= Self::TALLEST)
        };
        let bytes = BASE64.decode(taken["data"].as_str().unwrap_or_default().as_bytes());
        Ok((bytes.map_err(|_| Lost("the browser's picture is unreadable".into()))?, is_whole))
    }
}

/// Closing its context also ends a script that loops.
impl Drop for Tab {
    fn drop(&mut self) {
        let connection = self.connection.clone();
        let context = json!({ "browserContextId": self.context });
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime
                .spawn(async move { connection.call(None, "Target.disposeBrowserContext", context).await });
        }
    }
}
