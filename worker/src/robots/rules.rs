//! What a robots.txt allows, by RFC 9309.

use std::sync::LazyLock;
use std::time::Duration;

use encoding_rs::Encoding;
use mosey_frontier::steps::Pace;
use mosey_model::spelling::with_normal_escapes;
use percent_encoding::{CONTROLS, percent_encode};
use regex::bytes::{Captures, Regex};
use robotxt::Robots;
use url::{Position, Url};

/// A longer Crawl-delay counts as this, or the daily robots.txt would be the only request.
const LONGEST_DELAY: Duration = Duration::from_hours(1);

pub(crate) struct RobotsRules {
    robots: Robots,
    /// Each is a URL, or a path on the same site.
    sitemaps: Vec<String>,
}

impl RobotsRules {
    pub(super) fn parse(text: &[u8], agent: &str) -> Self {
        // The protocol asks for a whole URL, and the parser drops any other.
        static RELATIVE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?imR-u)^[ \t]*sitemap[ \t]*:[ \t]*(/[^\s#]*)").expect("the pattern is a constant")
        });
        let text = in_one_spelling(text);
        let robots = Robots::parse(&text, agent);
        let relative = RELATIVE.captures_iter(&text).map(|line| String::from_utf8_lossy(&line[1]).into());
        Self { sitemaps: robots.sitemaps().iter().map(Url::to_string).chain(relative).collect(), robots }
    }

    /// The rule that forbids the URL, in words.
    pub(crate) fn objection_to(&self, url: &Url) -> Option<String> {
        let written = url[Position::BeforePath..Position::AfterQuery].replace('*', "%2A").replace('$', "%24");
        let forbidding = |path: &str| {
            (!self.robots.is_allowed(path))
                .then(|| self.robots.matching_rule(path).map_or("/", |rule| rule.pattern()))
        };
        // A rule such as `/*to=%2F` does not show that it means the query.
        let with_slashes_kept =
            || forbidding(&with_normal_escapes(&written, is_plain)).filter(|rule| rule.contains("%2F"));
        let rule =
            forbidding(&spelt(&written)).or_else(|| written.contains('%').then(with_slashes_kept)?)?;
        Some(format!("robots.txt says Disallow: {:.200}", rule.escape_debug().to_string()))
    }

    pub(crate) fn sitemaps(&self) -> &[String] {
        &self.sitemaps
    }

    /// About how much memory it takes.
    pub(super) fn bytes(&self) -> usize {
        let patterns = self.robots.rules().iter().map(|rule| rule.pattern().len() + 48);
        400 + patterns.chain(self.sitemaps.iter().map(|url| 2 * url.len() + 120)).sum::<usize>()
    }

    pub(super) fn pace(&self, url: &Url) -> Option<Pace> {
        let delay = self.robots.crawl_delay().filter(|delay| *delay >= Duration::from_micros(1))?;
        Some(Pace { host: url.host_str()?.into(), rate: delay.min(LONGEST_DELAY).as_secs_f64().recip() })
    }
}

/// The parser compares bytes as they are given. So an agent is cut to its product token, since whoever wrote
/// `mosey/1.0` meant us, and a rule gets the spelling that URLs get.
fn in_one_spelling(text: &[u8]) -> Vec<u8> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        let agent = r"(?<agent>user[- ]?agent[ \t:]+(?:[\w-]+|\*[ \t]))[^\r\n]*";
        let rule = r"(?<field>(?:dis+)?al+ow[ \t:]+)(?<rule>[^\r\n#]*)";
        Regex::new(&format!(r"(?imR-u)^[ \t]*(?:{agent}|{rule})")).expect("the pattern is a constant")
    });
    let respell = |line: &Captures<'_>| match (line.name("agent"), line.name("rule")) {
        (Some(agent), _) => agent.as_bytes().to_vec(),
        (_, rule) => {
            let rule =
                percent_encode(rule.map_or(&[], |rule| rule.as_bytes().trim_ascii()), CONTROLS).to_string();
            let (rule, end) = rule.strip_suffix('$').map_or((rule.as_str(), ""), |start| (start, "$"));
            [&line["field"], spelt(&rule.replace('$', "%24")).as_bytes(), end.as_bytes()].concat()
        }
    };
    let text = match Encoding::for_bom(text) {
        Some((encoding, _)) => encoding.decode(text).0.as_bytes().to_vec(),
        None => text.to_vec(),
    };
    LINE.replace_all(&text, respell).into_owned()
}

/// Some escape these, and others do not.
fn is_plain(byte: u8) -> bool {
    b"!'(),:@[]^|".contains(&byte)
}

fn spelt(path_and_query: &str) -> String {
    let (path, query) = path_and_query.split_at(path_and_query.find('?').unwrap_or(path_and_query.len()));
    with_normal_escapes(path, is_plain) + &with_normal_escapes(query, |byte| is_plain(byte) || byte == b'/')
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
    fn a_sitemap_may_be_named_by_its_path() {
        let rules = RobotsRules::parse(
            b"Sitemap: http://a.test/a.xml\r\nsitemap:/b.xml # new\r\nSitemap: soon",
            "mosey",
        );
        assert_eq!(rules.sitemaps(), ["http://a.test/a.xml", "/b.xml"]);
    }

    #[test]
    fn a_group_that_names_us_with_a_version_is_ours() {
        for (agent, ours) in [
            ("mosey/0.1", true),
            ("Mosey (+ops@a.test)", true),
            ("mosey*", true),
            ("* # all", true),
            ("mosey-news", false),
            ("moseybot/2", false),
        ] {
            for end in ["\n", "\r\n", "\r"] {
                let text = format!("\u{feff}User-Agent: {agent}{end}Disallow: /{end}");
                assert_eq!(objection(&text, "/x").is_some(), ours, "{text:?}");
            }
        }
    }

    #[test]
    fn a_rule_and_a_url_are_compared_in_one_spelling() {
        for (rule, path, forbidden) in [
            ("/*?q=o'neil", "/s?q=o'neil", true),
            ("/o%27neil", "/o'neil", true),
            ("/a^b|[c]", "/a^b%7C%5Bc%5d", true),
            ("/file-%2A.html", "/file-*.html", true),
            ("/file-%2A.html", "/file-1.html", false),
            ("/price-%24", "/price-$", true),
            ("/a$b$", "/a$b", true),
            ("/a$", "/a$", false),
            ("/thé # tea", "/th%c3%a9", true),
            ("/go?to=https://b.test", "/go?to=https%3A%2F%2Fb.test", true),
            ("/wiki/Special%3A", "/wiki/Special:Search", true),
            ("/*to=%2F", "/go?to=%2fcart", true),
            ("/a%2Fb", "/a/b", false),
            ("/app$", "/app#/view", true),
        ] {
            assert_eq!(
                objection(&format!("user agent : *\nDisallow: {rule}"), path).is_some(),
                forbidden,
                "{rule} {path}"
            );
        }
        let utf16: Vec<_> =
            "\u{feff}User-agent: *\nDisallow: /".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert!(
            RobotsRules::parse(&utf16, "mosey").objection_to(&"http://a.test/".parse().unwrap()).is_some()
        );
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
