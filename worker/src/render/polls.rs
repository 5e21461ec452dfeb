//! Tells a page that polls from one that loads.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::time::Duration;

use tokio::time::Instant;
use url::{Position, Url};

/// Requests for the items of a list come together.
const BURST: Duration = Duration::from_secs(1);

/// When each kind of request was first made. `browser.max_requests` bounds it.
#[derive(Default)]
pub(super) struct Polls(HashMap<u64, Instant>);

impl Polls {
    /// Whether it repeats an earlier request, but for its numbers. Those in a file's path name the file.
    pub(super) fn is_poll(&mut self, url: &Url, body: &[u8], is_file: bool, now: Instant) -> bool {
        let (exact, rest) = url
            .as_str()
            .split_at(url[..if is_file { Position::AfterPath } else { Position::BeforePath }].len());
        let rest: Vec<u8> =
            rest.bytes().chain(body.iter().copied()).filter(|byte| !byte.is_ascii_digit()).collect();
        let kind = self.0.hasher().hash_one((exact, rest));
        now - *self.0.entry(kind).or_insert(now) > BURST
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_later_request_of_the_same_kind_is_a_poll() {
        for (first, second, is_file, after, expected) in [
            ("/tick", "/tick", false, 2, true),
            ("/tick?t=1", "/tick?t=2", false, 2, true),
            ("/since/9", "/since/10", false, 2, true),
            ("/pixel.gif?1", "/pixel.gif?2", true, 2, true),
            ("/item/1", "/item/2", false, 0, false),
            ("/1.jpg", "/2.jpg", true, 2, false),
            ("/image?url=a", "/image?url=b", true, 2, false),
            ("/user", "/cart", false, 2, false),
        ] {
            let (mut polls, now) = (Polls::default(), Instant::now());
            let [first, second] = [first, second].map(|path| format!("http://a.test{path}").parse().unwrap());
            assert!(!polls.is_poll(&first, b"", is_file, now));
            assert_eq!(
                polls.is_poll(&second, b"", is_file, now + Duration::from_secs(after)),
                expected,
                "{second}"
            );
        }
    }
}
