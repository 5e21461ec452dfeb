//! Which URLs are the same page. A URL is always requested as it was written.

use std::borrow::Cow;

use url::Url;

use crate::crawlable;

/// The fragment of a URL that a chain of redirects comes back to, and that is requested once more.
pub const AGAIN: &str = "again";
const SESSION_PARAMETERS: [&str; 2] = ["jsessionid=", "phpsessid="];

/// As in `#/cart` and `#!cart`. Without a name it is the view that the page has anyway.
pub fn is_route(fragment: &str) -> bool {
    fragment.starts_with(['/', '!']) && !fragment.trim_matches(['/', '!']).is_empty()
}

/// As `crawlable`, for a page that is rendered: it keeps a route.
pub fn crawlable_view(url: Url) -> Result<Url, &'static str> {
    let route = url
        .fragment()
        .filter(|fragment| is_route(fragment) && url.as_str().len() < 8 << 10)
        .map(String::from);
    let mut url = crawlable(url)?;
    url.set_fragment(route.as_deref());
    Ok(url)
}

/// As a user gives it, with any fragment that a record's URL may have.
pub fn as_given(url: Url) -> Result<Url, &'static str> {
    if url.fragment() == Some(AGAIN) { crawlable(url).map(again) } else { crawlable_view(url) }
}

/// Of a program's text. The URL parser would drop a tab or a line break, and fetch the parts run together.
pub fn parse_given(text: &str) -> Result<Url, String> {
    if text.trim().contains(['\t', '\r', '\n']) {
        return Err("it has more than a URL in it: give one URL and nothing else".into());
    }
    Ok(as_given(Url::parse(text.trim()).map_err(|why| format!("it is no URL: {why}"))?)?)
}

pub fn again(mut url: Url) -> Url {
    url.set_fragment(Some(AGAIN));
    url
}

/// With its escapes as RFC 3986 normalizes them, and with no session id in its path.
pub fn normal(url: &Url) -> Cow<'_, str> {
    if !url.as_str().contains(['%', ';', '(']) {
        return url.as_str().into();
    }
    let mut url = url.clone();
    let segments = url.path().split('/').filter(|segment| !is_session_folder(segment));
    let path = segments.collect::<Vec<_>>().join("/");
    let is_session = |parameter: &str| {
        SESSION_PARAMETERS
            .iter()
            .any(|name| parameter.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name)))
    };
    url.set_path(&without_path_parameters(&path, is_session));
    with_normal_escapes(url.as_str(), |byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte)).into()
}

/// ASP.NET's, as in `/(S(lit3py55t21z5v55vlm25s55))/`.
fn is_session_folder(segment: &str) -> bool {
    segment.starts_with('(') && segment.ends_with("))") && segment.contains("S(") && segment.len() >= 24
}

/// Those that follow a `;` in any segment.
pub(crate) fn without_path_parameters(path: &str, is_dropped: impl Fn(&str) -> bool) -> String {
    let segment = |segment: &str| {
        let kept = segment.split(';').enumerate().filter(|(at, part)| *at == 0 || !is_dropped(part));
        kept.map(|(_, part)| part).collect::<Vec<_>>().join(";")
    };
    path.split('/').map(segment).collect::<Vec<_>>().join("/")
}

/// Escapes of the bytes that are `plain` are decoded, and the others get capital letters.
pub fn with_normal_escapes(text: &str, is_plain: impl Fn(u8) -> bool) -> String {
    let mut pieces = text.split('%');
    let mut normal = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let digits = piece.get(..2).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) if is_plain(byte) => normal.push(byte.into()),
            Some(byte) => normal += &format!("%{byte:02X}"),
            None => normal.push('%'),
        }
        normal += &piece[digits.map_or(0, str::len)..];
    }
    normal
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(tail: &str) -> String {
        normal(&format!("http://a.test{tail}").parse().unwrap()).replace("http://a.test", "")
    }

    #[test]
    fn spellings_of_one_page_are_the_same() {
        for (written, expected) in [
            ("/th%c3%a9?q=%c3%a9", "/th%C3%A9?q=%C3%A9"),
            ("/%7Etea/%41%2d", "/~tea/A-"),
            ("/shop;JSESSIONID=0A1B?page=2", "/shop?page=2"),
            ("/a;v=1;jsessionid=0A.node1/b", "/a;v=1/b"),
            ("/(S(lit3py55t21z5v55vlm25s55))/cart.aspx", "/cart.aspx"),
            ("/(X(1)S(lit3py55t21z5v55vlm25s55))/", "/"),
        ] {
            assert_eq!(of(written), expected);
        }
    }

    #[test]
    fn what_a_server_may_tell_apart_stays_apart() {
        for written in
            ["/a%2Fb", "/?q=a%26b%2B", "/100%", "/%zz%4", "/a;v=1", "/wiki/(S)", "/%2541", "/a%20b#/c"]
        {
            assert_eq!(of(written), written);
        }
    }

    #[test]
    fn only_a_fragment_that_names_a_view_is_kept() {
        let kept = |fragment| {
            crawlable_view(format!("http://a.test/#{fragment}").parse().unwrap())
                .unwrap()
                .fragment()
                .is_some()
        };
        assert_eq!(
            ["/tea", "!tea", "!/tea?x", "tea", "/", "!", ""].map(kept),
            [true, true, true, false, false, false, false]
        );
    }
}
