//! A URL as people write it.

use mosey_model::{is_plausible_host, spelling};
use url::{ParseError, Url};

pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
    let text = text.trim_matches(is_invisible);
    // The URL parser would drop a tab or a line break, and fetch the parts run together.
    if text.contains(['\t', '\n']) || text.split_whitespace().skip(1).any(has_scheme) {
        return Err("it has more than a URL in it: give one URL and nothing else".into());
    }
    let parsed = match Url::parse(text) {
        Ok(url) if url.has_host() => url,
        Ok(_) | Err(ParseError::RelativeUrlWithoutBase) => {
            with_scheme(text).ok_or("it does not start with http://, https:// or a host name")?
        }
        Err(error) => return Err(error.to_string()),
    };
    spelling::as_given(parsed).map_err(String::from)
}

/// Spaces and marks of direction, which come along when a URL is copied.
fn is_invisible(c: char) -> bool {
    c.is_whitespace()
        || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// As a browser completes `example.com/page`: with TLS, unless it names an address, this machine or a port.
fn with_scheme(text: &str) -> Option<Url> {
    let plain = Url::parse(&format!("http://{text}")).ok()?;
    // The parser also reads a price such as `12.50` as an address.
    let host = plain
        .host_str()
        .filter(|host| is_plausible_host(host) && (plain.domain().is_some() || text.starts_with(host)))?;
    let is_public =
        plain.domain().is_some() && host != "localhost" && plain.port().is_none_or(|port| port == 443);
    let url = if is_public { Url::parse(&format!("https://{text}")).ok()? } else { plain };
    Some(url).filter(|url| url.username().is_empty())
}

pub(super) fn has_scheme(text: &str) -> bool {
    text.trim_start_matches(is_invisible)
        .split_once("://")
        .is_some_and(|(scheme, _)| ["http", "https"].iter().any(|ours| scheme.eq_ignore_ascii_case(ours)))
}

pub(super) fn is_whole_url(text: &str) -> bool {
    has_scheme(text) && parse_url(text).is_ok()
}

/// The space before a comment would otherwise become the end of the URL's path.
pub(super) fn without_comment(text: &str) -> &str {
    text.split_once(" #").map_or(text, |(url, _)| url.trim_end())
}

/// A spreadsheet quotes a lone column too.
pub(super) fn unquoted(text: &str) -> &str {
    text.strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
        .filter(|inner| !inner.contains('"'))
        .map_or(text, str::trim)
}

pub(crate) fn url_to_look_for(text: &str) -> anyhow::Result<Url> {
    parse_url(text).map_err(|why| crate::exit::usage(format!("cannot look for {}: {why}", shown(text))))
}

/// The text of a bad URL, safe to show: no login, no control characters, and short.
pub(crate) fn shown(text: &str) -> String {
    let text = text.rsplit_once('@').map_or(text.into(), |(_, after)| format!("…@{after}"));
    let short: String = text.chars().take(100).collect();
    format!("{short:?}")
}
