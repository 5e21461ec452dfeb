//! A rendered page gives what a visitor sees.

use super::{JAVASCRIPT, rendered, scripted, settings};
use crate::support::prelude::*;

#[test]
fn each_route_is_a_page_of_its_own_but_only_when_rendered() {
    let origin = Origin::start(&[A], |hit| {
        let links = Reply::html("<a href=#/tea></a><a href=#!cups></a><a href=#top></a>");
        match hit.path.as_str() {
            "/old" => Some(Reply::redirect(301, "/")),
            _ => hit.is_page().then(|| scripted("show('view ' + location.hash)").followed_by(links)),
        }
    });
    let (lab, seed) = (Lab::new(settings(json!({}))), [origin.url(A, "/#/tea")]);
    let job = lab.job(&seed, &JAVASCRIPT);
    assert_eq!(lab.export(&job).len(), 3);
    for route in ["#/tea", "#!cups", ""] {
        assert!(
            lab.ok(&["cat", &job, &origin.url(A, &format!("/{route}"))]).contains(&format!("[view {route}]"))
        );
    }
    let moved = lab.crawl(&[origin.url(A, "/old#/tea")], &[&JAVASCRIPT[..], &["--depth", "0"]].concat());
    assert_eq!([moved[0].location.as_ref().unwrap(), &moved[1].url], [&seed[0]; 2]);
    let job = lab.job(&seed, &[]);
    assert_eq!(Vec::from_iter(lab.export(&job).into_iter().map(|record| record.url)), [origin.url(A, "/")]);
    lab.ok(&["cat", &job, &seed[0]]);
}

#[test]
fn shadow_trees_and_frames_have_their_text_and_links_in_the_page() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/" => Some(Reply::html(
            "<div><template shadowrootmode=open><p>One <slot name=a></slot><slot name=b>three</slot> \
             <a href=shadow>four</a></template><i slot=a>two </i><i>unslotted</i></div>\
             <iframe src=in/frame></iframe><iframe srcdoc='<p>Seven'></iframe>",
        )),
        "/in/frame" => Some(Reply::html("<p>Five <a href=next>six</a>")),
        _ => None,
    });
    let lab = Lab::new(settings(json!({})));
    let job = lab.job(&[origin.url(A, "/")], &[&JAVASCRIPT[..], &["--depth", "1"]].concat());
    let text = lab.rows(&[&job, "--body", "text"])[0]["body"].take();
    assert_eq!(
        Vec::from_iter(text.as_str().unwrap().split_whitespace()).join(" "),
        "One two three four Five six Seven"
    );
    assert_eq!([origin.at("/shadow").len(), origin.at("/in/next").len()], [1, 1]);
}

#[test]
fn a_page_that_reloads_itself_is_stored_as_it_then_is_and_cannot_do_so_for_ever() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/once" if hit.headers.contains_key("cookie") => Some(scripted("show('welcome')")),
        "/once" => Some(scripted("document.cookie = 'seen=1'; location.reload()")),
        "/always" => Some(scripted("show('again'); onload = () => location.reload()")),
        _ => None,
    });
    let lab = Lab::new(settings(json!({})));
    assert!(rendered(&lab, &origin.url(A, "/once"), &[]).contains("[welcome]"));
    assert!(rendered(&lab, &origin.url(A, "/always"), &[]).contains("[again]"));
    assert_eq!([origin.at("/once").len(), origin.at("/always").len()], [2, 3]);
}

#[test]
fn a_screenshot_has_what_loads_on_scrolling() {
    let origin = Origin::start(&[A], |hit| {
        let script = "new IntersectionObserver(([seen]) => seen.isIntersecting && (late.src = '/late.png')).observe(late)";
        (hit.path == "/").then(|| {
            Reply::html(format!("<div style='height: 5000px'></div><img id=late><script>{script}</script>"))
        })
    });
    Lab::new(settings(json!({}))).crawl(&[origin.url(A, "/")], &["--mode", "screenshot"]);
    assert_eq!(origin.paths(), ["/", "/late.png"]);
}

#[test]
fn a_page_that_polls_faster_than_its_budget_does_not_stop_its_clock() {
    let origin = Origin::start(&[A], |hit| {
        (hit.path == "/")
            .then(|| scripted("show('here'); setInterval(() => fetch('/tick?' + Date.now()), 100)"))
    });
    let lab = Lab::new(settings(json!({ "budget": { "rate": 5 }, "browser": { "timeout": "3s" } })));
    assert!(rendered(&lab, &origin.url(A, "/"), &[]).contains("[here]"));
    assert_between("the number of requests", origin.count() as f64, 3.0..=100.0);
}

#[test]
fn neither_an_event_stream_nor_a_streamed_body_is_sent() {
    let origin = Origin::start(&[A], |hit| {
        let script = "new EventSource('/events');
            const body = new ReadableStream({ start(to) { to.enqueue(new Uint8Array(3)); to.close() } });
            fetch('/stream', { method: 'POST', body, duplex: 'half' }).catch(() => fetch('/plain', { method: 'POST', body: new Blob(['tea']) }))";
        (hit.path == "/").then(|| scripted(script))
    });
    rendered(&Lab::new(settings(json!({}))), &origin.url(A, "/"), &[]);
    assert_eq!(origin.paths(), ["/", "/plain"]);
    assert_eq!(origin.at("/plain")[0].body, "tea");
}

#[test]
fn a_page_that_takes_too_much_memory_fails_alone() {
    let origin = Origin::start(&[A], |hit| {
        (hit.path == "/").then(|| {
            scripted(
                "const held = []; while (held.length < 20) held.push(new Uint8Array(5e7).fill(1)); for (;;);",
            )
        })
    });
    let lab =
        Lab::new(settings(json!({ "browser": { "tabs": 1 }, "retry": { "transient": { "attempts": 1 } } })));
    let records = lab.crawl(&["/", "/p/1"].map(|path| origin.url(A, path)), &JAVASCRIPT);
    assert_eq!(tally(&records), "1 failed: render, 1 fetched: 200");
}
