//! A page's title, links and wishes, read and resolved as a browser does it.

mod marks;
mod tags;

use std::borrow::Cow;
use std::cell::OnceCell;

use encoding_rs::{Encoding, UTF_8};
use mosey_shared::crawlable;
use url::Url;

use self::marks::Marks;
pub(crate) use self::tags::start_tags;
use crate::assets;
use crate::found::{Found, Room};
use crate::wishes::Wishes;

const LONGEST_TITLE: usize = 500;

pub(crate) struct Scanned {
    pub encoding: &'static Encoding,
    pub title: Option<String>,
    pub found: Found,
}

/// `declared` is the charset in the Content-Type.
pub(crate) fn scan(
    bytes: &[u8],
    declared: Option<&'static Encoding>,
    url: &Url,
    [with_links, with_assets]: [bool; 2],
    wishes: &mut Wishes<'_>,
) -> Scanned {
    let known = Encoding::for_bom(bytes).map(|(encoding, _)| encoding).or(declared);
    let mut encoding = known.unwrap_or(UTF_8);
    let (first_reading, second_reading) = (encoding.decode(bytes).0, OnceCell::new());
    let mut marks = Marks::of(&first_reading);
    if let Some(named) = marks.charset.filter(|named| known.is_none() && *named != encoding) {
        encoding = named;
        marks = Marks::of(second_reading.get_or_init(|| encoding.decode(bytes).0));
    }
    let title = marks.title.take().map(|title| {
        let words: Vec<_> = title.split_whitespace().take(LONGEST_TITLE).collect();
        words.join(" ").chars().take(LONGEST_TITLE).collect::<String>()
    });

    // A query is sent in the page's own encoding, and a path always in UTF-8.
    let encode: &dyn Fn(&str) -> Cow<'_, [u8]> = &|query| encoding.encode(query).0;
    let options = Url::options().encoding_override((encoding != UTF_8).then_some(encode));
    let base = marks.base.as_ref().and_then(|base| options.base_url(Some(url)).parse(base).ok());
    let resolve =
        |href: &str| crawlable(options.base_url(Some(base.as_ref().unwrap_or(url))).parse(href).ok()?).ok();

    marks.metas.iter().for_each(|(name, content)| wishes.read_meta(name, content));
    marks.json_ld.iter().for_each(|json| wishes.read_json_ld(json));
    marks.offers.iter().for_each(|(kind, href)| wishes.note_offer(*kind, || resolve(href)));
    let (mut found, mut room) = (Found::default(), Room::default());
    if with_links {
        (found.next, found.urls) = (room.resolve(&marks.next, resolve), room.resolve(&marks.hrefs, resolve));
    }
    if with_assets {
        found.assets =
            room.resolve(&assets::of_html(second_reading.get().unwrap_or(&first_reading)), resolve);
    }
    found.note = room.note();
    Scanned { encoding, title: title.filter(|title| !title.is_empty()), found }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(page: &[u8], declared: Option<&'static Encoding>) -> (Option<String>, Vec<String>) {
        let Scanned { title, found, .. } = scan(
            page,
            declared,
            &"http://a.test/x/y".parse().unwrap(),
            [true, false],
            &mut Wishes::of("mosey"),
        );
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
        assert_eq!(read(body, Some(encoding_rs::WINDOWS_1252)), expected);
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
        let found = scan(
            page.as_bytes(),
            None,
            &"http://a.test/".parse().unwrap(),
            [true, false],
            &mut Wishes::of("mosey"),
        )
        .found;
        assert!(found.note.is_some() && (3000..3400).contains(&found.urls.len()), "{}", found.urls.len());
    }
}
