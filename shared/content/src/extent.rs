//! Whether a reply is all of its page. mosey never asks for a range, but some servers and caches send one.

use http::StatusCode;
use http::header::{self, HeaderMap};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// Some of its bytes, which are of no use.
    SomeBytes,
    /// A document that lists some of the items, which is how some APIs divide a list into pages.
    SomeItems,
}

/// `length` is that of the body as it was sent, or `None` if it was not read to its end.
pub fn of(status: StatusCode, headers: &HeaderMap, length: Option<u64>) -> Extent {
    let range = headers.get(header::CONTENT_RANGE).and_then(|value| value.to_str().ok());
    let range = range.map(str::to_ascii_lowercase);
    let bytes = range.as_deref().and_then(|range| range.strip_prefix("bytes"));
    match (status.as_u16(), bytes.and_then(ByteRange::parse)) {
        (206, Some(bytes)) if bytes.is_all() && length.is_none_or(|length| length == bytes.length()) => {
            Extent::Whole
        }
        (206, _) if range.is_some() && bytes.is_none() => Extent::SomeItems,
        (206, _) => Extent::SomeBytes,
        // Beside a 200 the header may be left over, so it counts only if the body bears it out.
        (200, Some(bytes)) if bytes.is_known_part() && length == Some(bytes.length()) => Extent::SomeBytes,
        _ => Extent::Whole,
    }
}

struct ByteRange {
    first: u64,
    end: u64,
    total: Option<u64>,
}

impl ByteRange {
    /// Such as ` 0-99/1000` or ` 0-99/*`.
    fn parse(text: &str) -> Option<Self> {
        let (span, total) = text.trim_start_matches([' ', '=']).split_once('/')?;
        let (first, last) = span.split_once('-')?;
        let end = last.parse::<u64>().ok()?.checked_add(1)?;
        Some(Self { first: first.parse().ok()?, end, total: total.parse().ok() })
    }

    fn length(&self) -> u64 {
        self.end.saturating_sub(self.first)
    }

    fn is_all(&self) -> bool {
        self.first == 0 && self.total == Some(self.end)
    }

    fn is_known_part(&self) -> bool {
        self.first > 0 || self.total.is_some_and(|total| self.end < total)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_the_whole_only_if_it_says_so_and_the_body_agrees() {
        for (status, range, length, extent) in [
            (206, Some("bytes 0-9/10"), Some(10), Extent::Whole),
            (206, Some("Bytes=0-9/10"), None, Extent::Whole),
            (206, Some("bytes 0-9/10"), Some(5), Extent::SomeBytes),
            (206, Some("bytes 0-9/20"), Some(10), Extent::SomeBytes),
            (206, Some("bytes 10-19/20"), Some(10), Extent::SomeBytes),
            (206, Some("bytes 0-9/*"), Some(10), Extent::SomeBytes),
            (206, Some("bytes 0-18446744073709551615/0"), Some(10), Extent::SomeBytes),
            (206, None, Some(10), Extent::SomeBytes),
            (206, Some("items 0-9/20"), Some(500), Extent::SomeItems),
            (206, Some("0-9/20"), Some(500), Extent::SomeItems),
            (200, Some("bytes 0-9/20"), Some(10), Extent::SomeBytes),
            (200, Some("bytes 0-9/20"), Some(20), Extent::Whole),
            (200, Some("items 0-9/20"), Some(10), Extent::Whole),
            (200, None, Some(10), Extent::Whole),
            (416, Some("bytes */20"), Some(0), Extent::Whole),
        ] {
            let headers = range.iter().map(|range| (header::CONTENT_RANGE, range.parse().unwrap())).collect();
            assert_eq!(of(status.try_into().unwrap(), &headers, length), extent, "{status} {range:?}");
        }
    }
}
