//! What a crawl needs of a reply: its title, its URLs, and what it asks of a crawler.

use encoding_rs::Encoding;
use http::HeaderMap;
use mosey_model::crawlable;
use url::Url;

use crate::directives::Directives;
use crate::encoding;
use crate::found::{FoundUrls, UrlQuota};
use crate::html::{self, assets};
use crate::media::{self, Content};

#[derive(Clone, Copy)]
pub struct ScanOptions<'a> {
    pub links: bool,
    pub assets: bool,
    /// Whose directives count, beside those for all crawlers.
    pub agent: &'a str,
}

impl<'a> ScanOptions<'a> {
    pub fn no_urls(agent: &'a str) -> Self {
        Self { links: false, assets: false, agent }
    }
}

pub struct Scanned<'a> {
    pub encoding: &'static Encoding,
    pub title: Option<String>,
    pub found: FoundUrls,
    pub directives: Directives<'a>,
}

/// `body` has no Content-Encoding on it.
pub fn scan<'a>(url: &Url, headers: &HeaderMap, body: &[u8], options: ScanOptions<'a>) -> Scanned<'a> {
    let content_type = media::content_type(headers);
    let encoding = encoding::of(body, content_type.as_deref());
    let mut directives = Directives::of(options.agent);
    directives.read_headers(headers, url);
    let text = || encoding.decode(body).0;
    let (title, found) = match Content::of(content_type.as_deref()) {
        Content::Html => html::scan(&text(), encoding, url, [options.links, options.assets], &mut directives),
        Content::Css if options.assets => {
            let resolve = |href: &str| crawlable(url.join(href).ok()?).ok();
            let imports = UrlQuota::default().resolve(&assets::of_css(&text()), resolve);
            (None, FoundUrls { imports, ..FoundUrls::default() })
        }
        _ => (None, FoundUrls::default()),
    };
    Scanned { encoding, title, found, directives }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan_as(content_type: &str, page: &[u8]) -> Scanned<'static> {
        let headers = HeaderMap::from_iter([(http::header::CONTENT_TYPE, content_type.parse().unwrap())]);
        let options = ScanOptions { links: true, ..ScanOptions::no_urls("mosey") };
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
}
