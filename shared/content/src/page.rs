//! What a crawl needs of a reply: its title, its URLs, and what it asks of a crawler.

use encoding_rs::Encoding;
use http::HeaderMap;
use mosey_model::crawlable;
use url::Url;

use crate::directives::Directives;
use crate::encoding::Body;
use crate::found::{FoundUrls, UrlQuota, Wanted};
use crate::html::{self, assets};
use crate::media::{self, Content, Label};
use crate::refresh;
use crate::tags::Syntax;

#[derive(Clone, Copy)]
pub struct ScanOptions<'a> {
    pub urls: Wanted,
    /// Whose directives count, beside those for all crawlers.
    pub agent: &'a str,
}

impl<'a> ScanOptions<'a> {
    pub fn no_urls(agent: &'a str) -> Self {
        Self { urls: Wanted::default(), agent }
    }
}

pub struct Scanned<'a> {
    pub content: Content,
    pub encoding: &'static Encoding,
    pub title: Option<String>,
    pub found: FoundUrls,
    pub directives: Directives<'a>,
}

/// `body` has no Content-Encoding on it.
pub fn scan<'a>(url: &Url, headers: &HeaderMap, body: &[u8], options: ScanOptions<'a>) -> Scanned<'a> {
    let label = Label::parse(media::content_type(headers).as_deref());
    let content = label.content_of(body);
    let body = Body::new(body);
    let encoding = if content == Content::Other { encoding_rs::UTF_8 } else { body.encoding(&label) };
    let resolve = |href: &str| crawlable(url.join(href).ok()?).ok();
    let mut directives = Directives::of(options.agent);
    directives.read_headers(headers, url);
    let text = || body.decode(encoding);
    let (title, mut found) = match content {
        Content::Html => {
            html::scan(&text(), encoding, Syntax::of(&label), url, options.urls, &mut directives)
        }
        Content::Css if options.urls.assets => {
            let imports = UrlQuota::default().resolve(&assets::of_css(&text()), resolve);
            (None, FoundUrls { imports, ..FoundUrls::default() })
        }
        _ => (None, FoundUrls::default()),
    };
    if let Some(value) = headers.get("refresh").filter(|_| options.urls.links)
        && let content = String::from_utf8_lossy(value.as_bytes())
        && let Some(target) = refresh::target(&content).and_then(resolve)
    {
        found.urls.insert(0, target.clone());
        found.refresh = refresh::is_at_once(&content).then_some(target).or(found.refresh);
    }
    Scanned { content, encoding, title, found, directives }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan_as(content_type: &str, page: &[u8]) -> Scanned<'static> {
        let headers = HeaderMap::from_iter([(http::header::CONTENT_TYPE, content_type.parse().unwrap())]);
        let options = ScanOptions { urls: Wanted { links: true, ..Wanted::default() }, agent: "mosey" };
        scan(&"http://a.test/x/y".parse().unwrap(), &headers, page, options)
    }

    fn read(page: &[u8], charset: Option<&str>) -> (Option<String>, Vec<String>) {
        let content_type = charset.map_or("text/html".into(), |label| format!("text/html; charset={label}"));
        let Scanned { title, found, .. } = scan_as(&content_type, page);
        (title, found.urls.iter().map(|url| url.as_str().replace("http://a.test", "")).collect())
    }

    #[test]
    fn links_are_what_a_browser_would_follow() {
        let page = r#"<title> Fish &amp;
            chips </title><A HREF=one href=other>x</A><a href=" two?b=1&amp;a=2#top "></a><a href=" two?b=1&a=2#end">
            <area href="//b.test/"><iframe src="../frame"></iframe><link rel="Next" href="?page=2">
            <meta http-equiv="Refresh" content="0; URL = 'moved'"><svg><title>Icon</title></svg>
            <link rel=stylesheet href=a.css><img src=a.png><a href="mailto:a@a.test"><a name=x>
            <!-- <a href=comment> --><script>"<a href='script'>"</script><textarea><a href=text></textarea>"#;
        let (title, links) = read(page.as_bytes(), None);
        assert_eq!(title.unwrap(), "Fish & chips");
        assert_eq!(
            links,
            ["/x/one", "/x/two?b=1&a=2", "http://b.test/", "/frame", "/x/y?page=2", "/x/moved"]
        );
    }

    #[test]
    fn a_drawing_has_links_and_not_the_pages_title() {
        let page = b"<svg><title>Icon</title><a xlink:href=a></a></svg><title>Tea</title>";
        assert_eq!(read(page, None), (Some("Tea".into()), vec!["/x/a".into()]));
    }

    #[test]
    fn only_a_prompt_refresh_that_every_visitor_gets_is_a_move() {
        for (before, seconds, is_move) in
            [("", 0, true), ("", 900, false), ("<noscript>", 0, false), ("<noscript></NOSCRIPT>", 5, true)]
        {
            let found = scan_as(
                "text/html",
                format!("{before}<meta http-equiv=refresh content='{seconds};/a'>").as_bytes(),
            )
            .found;
            assert_eq!((found.urls.len(), found.refresh.is_some()), (1, is_move), "{before} {seconds}");
        }
    }

    #[test]
    fn the_first_base_holds_for_the_whole_page() {
        assert_eq!(read(b"<a href=a><base href=/d/><base href=/e/><a href=b>", None).1, ["/d/a", "/d/b"]);
    }

    #[test]
    fn a_page_is_read_in_the_encoding_that_it_declares() {
        let body = b"<title>caf\xe9</title><a href='caf\xe9?q=caf\xe9'>";
        let expected = (Some("café".to_owned()), vec!["/x/caf%C3%A9?q=caf%E9".to_owned()]);
        assert_eq!(read(body, Some("latin1")), expected);
        for meta in [
            "<meta charset=latin1>",
            "<meta content='text/html; Charset=ISO-8859-1' http-equiv=Content-Type>",
        ] {
            assert_eq!(read(&[meta.as_bytes(), body].concat(), None), expected, "{meta}");
        }
    }

    #[test]
    fn a_long_base_cannot_blow_a_page_up() {
        let links: String = (0..10_000).map(|n| format!("<a href={n}>")).collect();
        let page = format!("<base href=/{}/>{links}", "x".repeat(10_000));
        let found = scan_as("text/html", page.as_bytes()).found;
        assert!(found.note.is_some() && (3000..3400).contains(&found.urls.len()), "{}", found.urls.len());
    }

    #[test]
    fn a_paywall_counts_whatever_parameters_its_script_has() {
        let page =
            br#"<script type="Application/LD+JSON; charset=utf-8">{"isAccessibleForFree": false}</script>"#;
        assert!(scan_as("text/html", page).directives.paywall);
    }
}
