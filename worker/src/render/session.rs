//! A job's jar in a tab. The tab gets only the cookies of its page's own domain, so that no page can use another's.

use futures_util::future::join_all;
use mosey_model::cookies::SavedCookie;
use serde::Deserialize;
use serde_json::{Value, json};

use super::browser::Tab;
use super::unrendered::Unrendered;
use crate::context::Context;
use crate::net::cookies::{self, Jar};

/// Returns what the tab then has.
pub(super) async fn lend(context: &Context<'_>, tab: &Tab) -> Result<Vec<SavedCookie>, Unrendered> {
    let jar = Jar::read(context).await.map_err(Unrendered::Fault)?;
    let set = |cookie: SavedCookie| {
        let mut param = json!(cookie);
        if let (Value::Object(param), true) = (&mut param, cookie.expires <= 0.0) {
            param.remove("expires");
        }
        tab.call_in_context("Storage.setCookies", json!({ "cookies": [param] }))
    };
    tab.call_in_context("Storage.clearCookies", json!({})).await?;
    // One at a time, since Chromium refuses a whole list for one cookie that it would not have taken from a site.
    join_all(jar.saved().into_iter().map(set)).await;
    in_tab(context, tab).await
}

/// Puts into the jar what the page's requests and scripts have changed since `lent`.
pub(super) async fn take_back(
    context: &Context<'_>,
    tab: &Tab,
    lent: Vec<SavedCookie>,
) -> Result<(), Unrendered> {
    let now = in_tab(context, tab).await?;
    let is_same =
        |a: &SavedCookie, b: &SavedCookie| (&a.name, &a.domain, &a.path) == (&b.name, &b.domain, &b.path);
    let removed = lent.iter().filter(|old| !now.iter().any(|new| is_same(old, new)));
    let removed = removed.map(|old| SavedCookie { expires: 1.0, ..old.clone() });
    let changed: Vec<_> = now.iter().filter(|new| !lent.contains(new)).cloned().chain(removed).collect();
    cookies::save_changed(context, &changed).await.map_err(Unrendered::Fault)
}

async fn in_tab(context: &Context<'_>, tab: &Tab) -> Result<Vec<SavedCookie>, Unrendered> {
    let all = tab.call_in_context("Storage.getCookies", json!({})).await?;
    let all = all["cookies"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|cookie| SavedCookie::deserialize(cookie).ok());
    Ok(all.filter(|cookie| cookie.site().as_ref() == Some(&context.charge.domain)).collect())
}
