//! URLs that only a site that generates them without end would have.

use std::collections::HashMap;

use url::Url;

/// nginx and Apache refuse a longer request line unless they are told otherwise.
const LONGEST_URL: usize = 8 << 10;
const DEEPEST_PATH: usize = 50;
const MOST_REPEATS: usize = 6;

/// What gives it away, in words.
pub(crate) fn sign_of_trap(url: &Url) -> Option<String> {
    let segments = || url.path().split('/').skip(1);
    // Tiles and sharded files repeat numbers.
    let names =
        segments().filter(|segment| segment.is_empty() || !segment.bytes().all(|byte| byte.is_ascii_digit()));
    // An array in a query repeats its name and may repeat a value.
    let parameters = url
        .query()
        .unwrap_or_default()
        .split('&')
        .filter(|pair| !pair.is_empty() && !pair.contains("[]") && !pair.contains("%5B%5D"));
    if url.as_str().len() > LONGEST_URL {
        Some(format!("the URL is longer than {LONGEST_URL} characters"))
    } else if segments().count() > DEEPEST_PATH {
        Some(format!("its path is deeper than {DEEPEST_PATH} folders"))
    } else {
        (repeats(names) || repeats(parameters))
            .then(|| format!("it repeats a folder or a parameter more than {MOST_REPEATS} times"))
    }
}

fn repeats<'a>(mut parts: impl Iterator<Item = &'a str> + Clone) -> bool {
    let mut counts = HashMap::new();
    parts.clone().count() > MOST_REPEATS
        && parts.any(|part| *counts.entry(part).and_modify(|count| *count += 1).or_insert(1) > MOST_REPEATS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_urls_pass_and_endless_ones_do_not() {
        let is_trap = |tail: String| sign_of_trap(&format!("http://a.test{tail}").parse().unwrap()).is_some();
        let real = [
            "/0".repeat(12),
            "/docs/api".repeat(6),
            format!("/?{}", "size[]=1&".repeat(20)),
            format!("/?q={}", "x".repeat(8000)),
        ];
        assert_eq!(real.map(is_trap), [false; 4]);
        let endless = [
            "/1".repeat(51),
            "/a/b".repeat(7),
            "/".repeat(8),
            format!("/?{}", "sort=up&".repeat(7)),
            format!("/?q={}", "x".repeat(8200)),
        ];
        assert_eq!(endless.map(is_trap), [true; 5]);
    }
}
