//! Cookies that a browser has saved: a Netscape cookie file, or Playwright's storage state.
//!
//! They are secrets, so no error quotes any part of the file.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::{Domain, Time};

pub const LARGEST_FILE: usize = 1 << 20;

/// As Playwright and Chromium's protocol have it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedCookie {
    pub name: String,
    pub value: String,
    /// With a dot in front it is for the subdomains too.
    pub domain: String,
    pub path: String,
    /// In seconds since 1970. One that is not above 0 lasts for the session.
    #[serde(default, alias = "expirationDate")]
    pub expires: f64,
    #[serde(default)]
    pub secure: bool,
    #[serde(default)]
    pub http_only: bool,
}

impl fmt::Debug for SavedCookie {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(cookie)")
    }
}

impl SavedCookie {
    /// A page that could have set it.
    pub fn home(&self) -> Option<Url> {
        format!("https://{}/", self.domain.trim_start_matches('.')).parse().ok()
    }

    pub fn site(&self) -> Option<Domain> {
        self.home().as_ref().map(Domain::of)
    }

    fn is_alive(&self, now: Time) -> bool {
        self.expires <= 0.0 || self.expires > now.0 as f64 / 1e6
    }

    /// A browser keeps some that no header could carry as they are.
    fn can_be_sent(&self) -> bool {
        let is_clean = |text: &String| !text.contains(|c: char| c == ';' || c.is_control());
        [&self.name, &self.value, &self.path, &self.domain].into_iter().all(is_clean)
            && !self.name.is_empty()
            && !self.name.contains('=')
            && self.home().is_some()
    }
}

/// Those that are still alive, of which there must be one.
pub fn parse(text: &str, now: Time) -> Result<Vec<SavedCookie>, String> {
    let text = text.trim_start_matches('\u{feff}');
    let mut cookies = match text.trim_start().chars().next() {
        _ if text.len() > LARGEST_FILE => {
            return Err("it is larger than 1 MiB: save only the site's own cookies".into());
        }
        Some('{' | '[') => of_json(text)?,
        _ => text
            .lines()
            .enumerate()
            .filter_map(|(at, line)| {
                of_line(line).map_err(|why| format!("line {}: {why}", at + 1)).transpose()
            })
            .collect::<Result<_, _>>()?,
    };
    cookies.retain(SavedCookie::can_be_sent);
    if cookies.is_empty() {
        return Err("it has no cookie".into());
    }
    cookies.retain(|cookie| cookie.is_alive(now));
    if cookies.is_empty() {
        Err("all of its cookies have expired: log in, and save them again".into())
    } else {
        Ok(cookies)
    }
}

/// Browsers' extensions save the list alone.
fn of_json(text: &str) -> Result<Vec<SavedCookie>, String> {
    let json: Value = serde_json::from_str(text)
        .map_err(|error| format!("line {}, column {}: that is not JSON", error.line(), error.column()))?;
    let list = json.get("cookies").unwrap_or(&json).as_array().ok_or("it has no list of `cookies`")?;
    let cookie = |(at, cookie): (usize, &Value)| {
        let mut saved = SavedCookie::deserialize(cookie).map_err(|_| {
            format!("cookie {} needs its name, value, domain and path as text, and any `expires` in seconds since 1970", at + 1)
        })?;
        // Selenium's name for it.
        saved.expires = cookie["expiry"].as_f64().unwrap_or(saved.expires);
        Ok(saved)
    };
    list.iter().enumerate().map(cookie).collect()
}

fn of_line(line: &str) -> Result<Option<SavedCookie>, &'static str> {
    let line = line.trim_start();
    let (line, http_only) = line.strip_prefix("#HttpOnly_").map_or((line, false), |rest| (rest, true));
    if line.is_empty() || line.starts_with('#') {
        return Ok(None);
    }
    let expected = "expected a Netscape cookie file's columns: domain, TRUE or FALSE, path, TRUE or FALSE, expiry, name, value";
    // An editor may have made spaces of the tabs.
    let columns: Vec<_> =
        if line.contains('\t') { line.split('\t').collect() } else { line.split_whitespace().collect() };
    let [domain, has_subdomains, path, secure, expires, name, value @ ..] = &columns[..] else {
        return Err(expected);
    };
    let flag = |text: &str| text.to_ascii_lowercase().parse::<bool>().or(Err(expected));
    Ok(Some(SavedCookie {
        name: (*name).into(),
        value: value.join(" ").trim_end().into(),
        domain: format!("{}{}", if flag(has_subdomains)? { "." } else { "" }, domain.trim_start_matches('.')),
        path: (*path).into(),
        // Python leaves it empty for a session.
        expires: if expires.is_empty() {
            0.0
        } else {
            expires.parse().ok().filter(|time: &f64| time.is_finite()).ok_or(expected)?
        },
        secure: flag(secure)?,
        http_only,
    }))
}

/// Whether a URL looks like that of a form to log in with.
pub fn is_login(url: &str) -> bool {
    has_word(
        url,
        &[
            "login",
            "logon",
            "signin",
            "sso",
            "auth",
            "authorize",
            "oauth",
            "oauth2",
            "saml",
            "anmelden",
            "connexion",
        ],
    )
}

/// Whether a redirect sends a visitor to log in. One from a form is a step of logging in.
pub fn sends_to_login(from: &str, to: &str) -> bool {
    is_login(to) && !is_login(from)
}

/// Whether asking for it may end a session.
pub fn is_logout(url: &str) -> bool {
    has_word(url, &["logout", "logoff", "signout", "signoff", "abmelden", "deconnexion"])
}

/// As a whole name in its host, its path or its query, so that an article on the subject is none.
fn has_word(url: &str, words: &[&str]) -> bool {
    let url = url.to_ascii_lowercase().replace(['-', '_'], "");
    url.split(|c: char| !c.is_ascii_alphanumeric()).any(|name| {
        words
            .iter()
            .any(|word| matches!(name.strip_suffix(word), Some("" | "wp" | "user" | "do" | "customer")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time(2_000_000_000_000_000);

    #[test]
    fn a_file_gives_the_same_cookies_however_it_was_saved() {
        let clean = "# Netscape HTTP Cookie File\n\n#HttpOnly_.a.test\tTRUE\t/\tTRUE\t2100000000\tid\ta=b\n\
                     a.test\tFALSE\t/x\tFALSE\t0\tempty\t\nb.test\tFALSE\t/\tFALSE\t1\told\t1\n";
        let json = r#"[{"name": "id", "value": "a=b", "domain": ".a.test", "path": "/", "expires": 2100000000, "secure": true,
                        "httpOnly": true, "sameSite": "Lax"}, {"name": "empty", "value": "", "domain": "a.test", "path": "/x"}]"#;
        let expected = parse(json, NOW).unwrap();
        assert_eq!(expected.len(), 2);
        for text in [
            clean.into(),
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            clean.replace('\t', "    "),
            clean.replace("\t0\t", "\t\t").replace("_.a", "_a"),
            format!(r#"{{"cookies": {json}, "origins": []}}"#),
            json.replace("expires", "expirationDate"),
        ] {
            assert_eq!(parse(&text, NOW).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn a_cookie_that_selenium_saved_expires() {
        let with = |expiry| {
            format!(r#"[{{"name": "a", "value": "1", "domain": "a.test", "path": "/", "expiry": {expiry}}}]"#)
        };
        let is_alive = |expiry| parse(&with(expiry), Time(2_000_000)).is_ok();
        assert_eq!(["1", "3", "null"].map(is_alive), [false, true, true]);
    }

    #[test]
    fn an_error_names_the_place_and_never_a_value() {
        for (text, expected) in [
            ("# Cookies\nid=hunter2", "line 2: expected"),
            ("a.test\thunter2\t/\tFALSE\t0\tid\thunter2", "line 1: expected"),
            (r#"{"cookies": [{"name": "id", "value": "hunter2", "secure": "hunter2"}]}"#, "cookie 1 needs"),
            (r#"{"cookies": hunter2}"#, "line 1, column 13"),
            ("a.test\tFALSE\t/\tFALSE\t5\tid\thunter2", "have expired"),
            ("", "no cookie"),
        ] {
            let error = parse(text, NOW).unwrap_err();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_way_out_is_told_from_an_article_about_it() {
        for url in ["/logout", "/users/sign_out", "/Account/LogOff.aspx", "/wp-login.php?action=logout"] {
            assert!(is_logout(url), "{url}");
        }
        assert!(!is_logout("/blog/how-to-log-out") && !is_logout("/catalogoffers") && !is_login("/authors"));
    }
}
