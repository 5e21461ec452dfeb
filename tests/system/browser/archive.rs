//! What a browser made is archived apart from what the server sent.

use super::{JAVASCRIPT, scripted, settings};
use crate::support::archive::{self, field};
use crate::support::prelude::*;

const SCRIPT: &str = "show('made' + ' here')";

#[test]
fn a_rendered_page_is_a_conversion_of_the_reply_in_every_mode() {
    let origin = Origin::start(&[A], |hit| hit.is_page().then(|| scripted(SCRIPT).header("etag", "\"1\"")));
    let lab = Lab::new(settings(json!({})));
    let url = origin.url(A, "/");
    for (mode, content_type, content) in [
        ("javascript", "text/html; charset=utf-8", "[made here]"),
        ("screenshot", "image/png", "PNG"),
        ("pdf", "application/pdf", "%PDF"),
    ] {
        let crawl = || lab.job(std::slice::from_ref(&url), &["--mode", mode, "--depth", "0"]);
        let record = lab.export(&crawl()).remove(0);

        let [sent, made] = <[String; 2]>::try_from(archive::members(&lab.store(), &record)).unwrap();
        assert_eq!(
            [&sent, &made].map(|member| field(member, "WARC-Type").unwrap()),
            ["response", "conversion"]
        );
        assert!(
            sent.contains("etag: \"1\"") && sent.ends_with(&format!("{SCRIPT}</script>\r\n\r\n")),
            "{sent}"
        );
        assert_eq!(field(&made, "WARC-Refers-To"), field(&sent, "WARC-Record-ID"));
        assert_eq!(field(&made, "Content-Type"), Some(content_type));
        assert!(made.contains(content) && field(&made, "WARC-IP-Address").is_none());

        let later = crawl();
        let cached = lab.export(&later).remove(0);
        assert_eq!(cached.outcome, "cached");
        assert_eq!((cached.digest, cached.content_type), (record.digest, record.content_type));
        let body = lab.run(&["cat", &later, &url]).exits(0).stdout;
        assert!(Some(body.len()) == record.size && String::from_utf8_lossy(&body).contains(content));

        lab.ok(&["export", &later, "-o", "site.warc.gz"]);
        archive::assert_files_are_valid(&[lab.path("site.warc.gz")]);
    }
    archive::assert_valid(&lab.store());
}

#[test]
fn the_reply_is_left_out_if_it_says_noarchive_or_may_have_personal_data() {
    let origin = Origin::start(&[A], |hit| {
        let script = "<script>document.querySelector('meta').remove()</script>";
        match hit.path.as_str() {
            "/keep" => Some(Reply::html(format!("<meta name=robots content=noarchive id=original>{script}"))),
            "/redact" => Some(Reply::html(format!("<meta content=ann@example.com id=original>{script}"))),
            _ => None,
        }
    });
    for policy in ["keep", "redact"] {
        let lab = Lab::new(settings(json!({ "personal_data": policy })));
        let record = lab.crawl(&[origin.url(A, &format!("/{policy}"))], &JAVASCRIPT).remove(0);
        let stored = archive::stored(&lab.store(), &record);
        assert_eq!(field(&stored, "WARC-Type"), Some("conversion"));
        assert!(stored.contains("<script>") && !stored.contains("original"), "{stored}");
        archive::assert_valid(&lab.store());
    }
}

#[test]
fn the_reply_is_stored_without_the_cookie_that_answers_a_credential() {
    let origin =
        Origin::start(&[A], |hit| hit.is_page().then(|| Reply::page().header("set-cookie", "s=secret")));
    let lab = Lab::new(settings(json!({})));
    let record = lab.crawl(&origin.urls(A, 1), &["--mode", "javascript", "-H", "Authorization: a"]).remove(0);
    let members = archive::members(&lab.store(), &record);
    assert!(members.len() == 2 && !members.concat().contains("secret"), "{members:?}");
}
