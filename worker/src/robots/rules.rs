//! What a robots.txt allows, by RFC 9309.

use std::time::Duration;

use mosey_frontier::steps::Pace;
use robotxt::Robots;
use url::{Position, Url};

/// A longer Crawl-delay counts as this, or the daily robots.txt would be the only request.
const LONGEST_DELAY: Duration = Duration::from_hours(1);

pub(crate) struct RobotsRules(Robots);

impl RobotsRules {
    pub(super) fn parse(text: &[u8], agent: &str) -> Self {
        Self(Robots::parse(&name_products_only(text), agent))
    }

    /// The rule that forbids the URL, in words.
    pub(crate) fn objection_to(&self, url: &Url) -> Option<String> {
        let path = &url[Position::BeforePath..];
        let rule = || self.0.matching_rule(path).map_or("/", |rule| rule.pattern());
        (!self.0.is_allowed(path))
            .then(|| format!("robots.txt says Disallow: {:.200}", rule().escape_debug().to_string()))
    }

    pub(crate) fn sitemaps(&self) -> &[Url] {
        self.0.sitemaps()
    }

    /// About how much memory it takes.
    pub(super) fn bytes(&self) -> usize {
        let patterns = self.0.rules().iter().map(|rule| rule.pattern().len() + 48);
        400 + patterns.chain(self.sitemaps().iter().map(|url| url.as_str().len() + 96)).sum::<usize>()
    }

    pub(super) fn pace(&self, url: &Url) -> Option<Pace> {
        let delay = self.0.crawl_delay().filter(|delay| *delay >= Duration::from_micros(1))?;
        Some(Pace { host: url.host_str()?.into(), rate: delay.min(LONGEST_DELAY).as_secs_f64().recip() })
    }
}

/// Cuts `User-agent: mosey/1.0` to its product token. Whoever wrote that meant us, and the parser
/// would compare the whole value.
fn name_products_only(text: &[u8]) -> Vec<u8> {
    const FIELD: &[u8] = b"user-agent:";
    let lines = text.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')).map(|line| {
        let field = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_start();
        let Some((_, value)) =
            field.split_at_checked(FIELD.len()).filter(|(name, _)| name.eq_ignore_ascii_case(FIELD))
        else {
            return [line, b""];
        };
        let value = value.trim_ascii_start();
        match value.iter().position(|byte| !byte.is_ascii_alphanumeric() && !b"_-*".contains(byte)) {
            Some(end @ 1..) => [&line[..line.len() - value.len() + end], b"\n"],
            _ => [line, b""],
        }
    });
    lines.flatten().flatten().copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn objection(text: &str, path: &str) -> Option<String> {
        RobotsRules::parse(text.as_bytes(), "mosey")
            .objection_to(&format!("http://a.test{path}").parse().unwrap())
    }

    #[test]
    fn the_longest_rule_of_our_own_group_decides() {
        let text = "User-agent: *\nDisallow: /\n\nUser-agent: MOSEY\nDisallow: /a\nAllow: /a/open\nDisallow: /*.pdf$\n";
        assert_eq!(objection(text, "/a/x").unwrap(), "robots.txt says Disallow: /a");
        let forbidden = ["/b", "/a/open/x", "/b.pdf", "/b.pdf?x"].map(|path| objection(text, path).is_some());
        assert_eq!(forbidden, [false, false, true, false]);
    }

    #[test]
    fn a_group_that_names_us_with_a_version_is_ours() {
        for (agent, ours) in
            [("mosey/0.1", true), ("Mosey (+ops@a.test)", true), ("mosey-news", false), ("moseybot/2", false)]
        {
            for end in ["\n", "\r\n", "\r"] {
                let text = format!("\u{feff}User-Agent: {agent}{end}Disallow: /{end}");
                assert_eq!(objection(&text, "/x").is_some(), ours, "{text:?}");
            }
        }
    }

    #[test]
    fn a_crawl_delay_becomes_a_rate_and_is_capped() {
        let url = "http://a.test/".parse().unwrap();
        let rate = |delay| {
            RobotsRules::parse(format!("User-agent: *\nCrawl-delay: {delay}").as_bytes(), "mosey").pace(&url)
        };
        let rates = ["0.5", "0", "-1", "soon", "86400"].map(|delay| rate(delay).map(|pace| pace.rate));
        assert_eq!(rates, [Some(2.0), None, None, None, Some(1.0 / 3600.0)]);
    }
}
