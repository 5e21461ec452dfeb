//! Takes the secrets out of URLs, for every place that shows one outside its record.
//!
//! It works on text, because URLs also stand inside sentences, and some of them do not parse. When in
//! doubt it hides: the record has the whole URL.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};

const MARKER: &str = "REDACTED";

/// A parameter is a secret if its name contains one of these.
const SECRET_STEMS: &str = "assertion auth bearer cookie credential csrf hmac jwt key nonce pass pwd saml secret sess sig ticket token xsrf";
/// The same, but only as a whole word of the name, since they are also parts of everyday words.
const SECRET_WORDS: &str = "appid code hash invite otp pin pw sid";
/// How many URLs deep a secret is looked for, as in `?next=%2Faccount%3Ftoken%3D…`.
const NESTING: u32 = 3;
/// At the end of a word these belong to the sentence, or to JSON's escape of a quote.
const PUNCTUATION: [char; 9] = [':', ',', '.', ';', ')', '>', '\'', '`', '\\'];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are constants")
}

/// Serde's error quotes a string that stands where another type belongs, and that may be a password.
pub fn type_error(error: impl std::fmt::Display) -> String {
    static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(r#"string "(?:[^"\\]|\\.)*""#));
    QUOTED.replace_all(&error.to_string(), "string").into()
}

static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[^\s"]+"#));
/// Not the `[USER:PASSWORD@]` of a message that explains a URL's form.
static LOGIN: LazyLock<Regex> = LazyLock::new(|| pattern(r"://[^/?#\[][^/?#]*@"));
/// In a query or a fragment, or else in a path, as `;jsessionid=…` is.
static PARAMETER: LazyLock<Regex> =
    LazyLock::new(|| pattern("([?&#][^=?&;#/]+)=([^&#]+)|(;[^=?&;#/]+)=([^?&#]+)"));
static UP_TO_PATH: LazyLock<Regex> = LazyLock::new(|| pattern("(?i:https?)://[^/?#]*"));
/// Escapes match by themselves, so that none is cut in two. Then come a JWT, and any other token.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\\u....|\\.|%[[:xdigit:]]{2}|(?<jwt>eyJ[\w-]+\.[\w-]+\.[\w-]*)|[A-Za-z0-9_-]+")
});

/// The text, with `REDACTED` in place of each secret in its URLs. JSON stays valid, and a second pass
/// changes nothing.
pub fn urls(text: &str) -> String {
    let redact = |found: &Captures<'_>| {
        let word = found[0].trim_end_matches(PUNCTUATION);
        redact_word(word, NESTING) + &found[0][word.len()..]
    };
    WORD.replace_all(text, redact).into_owned()
}

fn redact_word(word: &str, nesting: u32) -> String {
    let word = LOGIN.replace_all(word, format!("://{MARKER}@"));
    let word = PARAMETER.replace_all(&word, |found: &Captures<'_>| {
        let (whole, [name, value]) = found.extract();
        if is_secret_name(name) || holds_a_secret(value, nesting) {
            format!("{name}={MARKER}")
        } else {
            whole.to_owned()
        }
    });
    let path_start = UP_TO_PATH.find(&word).map_or(word.len(), |found| found.end());
    let (origin, rest) = word.split_at(path_start);
    let rest = TOKEN.replace_all(rest, |found: &Captures<'_>| {
        let is_secret = found.name("jwt").is_some() || found[0].split(['-', '_']).any(looks_random);
        if is_secret { MARKER.to_owned() } else { found[0].to_owned() }
    });
    format!("{origin}{rest}")
}

/// Whether a header of that name may carry a credential.
pub fn is_secret_header(name: &str) -> bool {
    let is_public =
        ["www-authenticate", "surrogate-key"].iter().any(|public| name.eq_ignore_ascii_case(public));
    !is_public && is_secret_name(name)
}

fn is_secret_name(name: &str) -> bool {
    let name = percent_decode_str(name).decode_utf8_lossy().to_ascii_lowercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    SECRET_STEMS.split(' ').any(|stem| name.contains(stem))
        || words.any(|word| SECRET_WORDS.split(' ').any(|secret| secret == word))
}

fn holds_a_secret(value: &str, nesting: u32) -> bool {
    let decoded = percent_decode_str(value).decode_utf8_lossy();
    nesting > 0 && redact_word(&decoded, nesting - 1) != decoded
}

/// Private feeds, shared documents and webhooks have their key in the path, with no name to tell it by.
fn looks_random(run: &str) -> bool {
    let kind = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let changes = run.as_bytes().windows(2).filter(|pair| kind(pair[0]) != kind(pair[1])).count();
    let has_digit = run.bytes().any(|byte| byte.is_ascii_digit());
    match run.len() {
        // 128 bits in hex.
        32.. => has_digit && changes >= 4,
        // Random base 62 changes between digits, capitals and small letters at 6 places in 10, and words at 2.
        length @ 20.. => has_digit && 3 * changes >= length,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each has `§` where the secret goes.
    const PLACES: [&str; 14] = [
        "http://a.test/key?page=2&X-Amz-Signature=§&api_key=§&flag&q=a%20b",
        "http://a.test/?PHPSESSID=§&pwd=§&sid=§&user[pin]=§&%74oken=§",
        "http://a.test/callback?code=§&state=CA",
        "http://a.test/#access_token=§&expires=60",
        "http://a.test/cart;jsessionid=§?page=2",
        "https://§@a.test/people/@ann",
        "redis://§@127.0.0.1:6379",
        "http://a.test/?token=§: the site answered 500",
        "it went to (http://a.test/?token=§), then to <http://b.test/?sig=§>.",
        "cannot crawl \"a.test:port/?token=§\": invalid port",
        "it redirects to /next?token=§",
        "…@a.test&token=§",
        "HTTP://A.TEST/é?TOKEN=§#top",
        r#"{"message":"no \"http://a.test/?key=§\"","url":"http://a.test/?key=§"}"#,
    ];

    #[test]
    fn a_secret_is_hidden_wherever_it_stands_and_the_rest_is_kept() {
        for place in PLACES {
            let expected = place.replace('§', MARKER);
            for secret in ["hunter2", "me:hun%2Fter=2", r"hun\\ter;2"] {
                assert_eq!(urls(&place.replace('§', secret)), expected);
            }
            assert_eq!(urls(&expected), expected);
        }
    }

    #[test]
    fn a_value_is_hidden_if_it_is_a_url_with_a_secret() {
        for value in ["/a?token=s3", "%2Fa%3Ftoken%3Ds3", "%2F%3Fto%3D%252F%253Fkey%253Ds3", "1;sid=s3"] {
            let url = format!("http://a.test/?next={value}&p=1");
            assert_eq!(urls(&url), "http://a.test/?next=REDACTED&p=1");
        }
    }

    #[test]
    fn a_random_token_is_hidden_without_a_name() {
        let tokens = [
            "x7Kp2mQv9LzR4tYw8NbC3dFg",
            "private-9f86d081884c7d659a2feaa0c55ad015",
            "eyJhbGciOiJub25lIn0.eyJhIjoxfQ.c2ln",
        ];
        for place in ["https://a.test/feeds/§/all.xml", "https://a.test/?u=§&p=1", "https://a.test/?§"] {
            for token in tokens {
                assert_eq!(urls(&place.replace('§', token)), place.replace('§', MARKER));
            }
        }
    }

    #[test]
    fn everyday_urls_and_sentences_are_left_as_they_are() {
        for text in [
            "https://a.test/2026/12/top-10-keys-to-a-good-password?page=2&zipcode=10115&side=left&token=",
            "https://a.test/wiki/Windows10InstallationGuide/%E3%81%82%E3%81%84%E3%81%86%E3%81%88%E3%81%8A",
            "https://a.test/jobs/01a2ae1f-9c43-74b4-9ed8-5e7e13c0da71/12345678901234567890123456789012345",
            "https://9f86d081884c7d659a2feaa0c55ad015.a.test/?next=%2Fshop%3Fpage%3D2",
            "expected redis://[USER:PASSWORD@]HOST:PORT[/DB]",
            "key=ann has trace 9f86d081884c7d659a2feaa0c55ad015; write to ann@a.test?\n",
        ] {
            assert_eq!(urls(text), text);
        }
    }

    #[test]
    fn a_line_of_json_stays_valid_whatever_is_in_it() {
        let pieces: Vec<_> =
            "http://a/ :// ?key= ;sid= & @ % \" \\ \n \u{1} é x7Kp2mQv9LzR4tYw8NbC3dFg".split(' ').collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let text: String = (0..8).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let line = urls(&serde_json::json!({ "message": text }).to_string());
            assert!(serde_json::from_str::<serde_json::Value>(&line).is_ok(), "{text:?} gave {line}");
        }
    }
}
