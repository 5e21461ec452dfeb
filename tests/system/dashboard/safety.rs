//! Others' text stays text, and others' pages give no orders.

use super::browser::Browser;
use super::{KEY, address, dashboard, listening};
use crate::support::prelude::*;

#[test]
fn markup_in_a_url_or_a_reason_stays_text_and_a_secret_stays_out() {
    let markup = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>";
    let origin = Origin::start(&[A], |hit| hit.is_page().then(|| Reply::status(500)));
    let fleet = listening(json!({ "retry": { "transient": { "attempts": 1 } } })).with(1, 1);
    let mut page = dashboard(&fleet);

    fleet.crawl(&[origin.url(A, "/&lt;b&gt;?token=hunter2&q=<img/src=x>")], &[]);
    page.await_text("#failures", "/&lt;b&gt;?token=REDACTED&q=%3Cimg/src=x%3E");
    assert!(!page.view().contains("hunter2"));

    fleet.ok(&["domain", "block", "example.org", "--reason", markup]);
    page.click("#list-ordered");
    page.click("[data-key='example.org'] .name");
    page.await_text("#panel", markup);

    assert_eq!(page.count("main img, dialog img, body script"), 0);
    assert_eq!(page.eval("document.title"), "mosey");
    let slip = "try { document.body.innerHTML = '<b>' } catch (error) { error.name }";
    assert_eq!(page.eval(slip), "TypeError", "the page's policy must forbid writing markup");
    let headers = page.eval("fetch('.').then(reply => Object.fromEntries(reply.headers))");
    assert_eq!(headers["x-content-type-options"], "nosniff");
    assert!(headers["content-security-policy"].as_str().unwrap().contains("frame-ancestors 'none'"));
}

/// Has a page of another origin send an order in each way that a browser offers.
fn assert_only_the_dashboard_gives_orders(
    fleet: &Fleet,
    page: &mut Browser,
    dashboard: &str,
    host: &str,
    refusal: &str,
) {
    let other = Origin::plain(&["127.0.0.1"]);
    let is_paused = || fleet.json(&["domain", "show", "example.org"])["paused"] == true;
    page.open(&other.url(host, "/"));
    page.await_that("document.title == 'A page'");

    page.eval(&format!(
        r#"(async url => {{
            const body = '{{"order":"pause","domain":"example.org","reason":"="}}';
            const headers = {{ 'content-type': 'application/json', 'x-mosey-dashboard': '1' }};
            for (const mode of ['cors', 'no-cors']) {{
                await fetch(url, {{ method: 'POST', credentials: 'include', mode, headers, body }}).catch(() => {{}});
            }}
            const form = document.body.appendChild(document.createElement('form'));
            Object.assign(form, {{ action: url, method: 'post', enctype: 'text/plain' }});
            const [name, value] = body.split('=');
            Object.assign(form.appendChild(document.createElement('input')), {{ name, value }});
            form.submit();
        }})('{dashboard}dashboard/domain')"#
    ));

    page.await_text("body", refusal);
    assert!(!is_paused());

    page.open(dashboard);
    page.enter("#lookup input", "example.org");
    page.click("[data-order=pause] [type=submit]");
    wait_until("the dashboard's own order", PATIENCE, is_paused);
}

#[test]
fn another_origins_page_gives_no_order_on_loopback() {
    let fleet = listening(json!({})).with(1, 0);

    assert_only_the_dashboard_gives_orders(
        &fleet,
        &mut dashboard(&fleet),
        &address(&fleet),
        "127.0.0.1",
        "missing_api_key",
    );
}

#[test]
fn another_origins_page_gives_no_order_with_the_key_that_the_browser_remembers() {
    let fleet = listening(json!({ "api": { "operator_key": KEY } })).with(1, 0);
    let named = address(&fleet).replace("127.0.0.1", "mosey.test");
    let mut page = Browser::at(&named);
    // `/metrics` asks for a Basic login, which the browser then sends by itself, with other pages' forms too.
    let log_in = format!(
        "(request => {{
            request.open('GET', 'metrics', false, 'operator', '{KEY}');
            request.send();
            return request.status;
        }})(new XMLHttpRequest())"
    );
    assert_eq!(page.eval(&log_in), 200);
    page.open(&named);
    page.await_text("#link", "live");

    assert_only_the_dashboard_gives_orders(&fleet, &mut page, &named, "other.test", "cross_site_request");
}
