//! A line of an archive's index. Its key must be the one that pywb computes, or a replay does not find the URL.

use std::collections::HashMap;
use std::sync::LazyLock;

use mosey_store::warc::{Member, Request};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};
use regex::Regex;
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'%');
const LONGEST_POSTED: usize = 4096;

static WWW: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^www\d*\.").expect("it is a constant"));
static SESSION: LazyLock<Regex> = LazyLock::new(|| {
    let names =
        "(jsessionid|phpsessid|sid)=[0-9a-z]{32}|aspsessionid[a-z]{8}=[a-z]{24}|cfid=[^&]+&cftoken=[^&]+";
    Regex::new(&format!("({names})(&|$)")).expect("it is a constant")
});

/// `None` for a record that is not replayed. `file` is the name of its WARC file.
pub(super) fn line(Member { place, head, http }: &Member, file: &str) -> Option<String> {
    let (status, content_type) = match http {
        Some(http) => (http.first_line.split(' ').nth(1)?, http.field("Content-Type")),
        None if head.field("WARC-Type") == "resource" => ("200", head.field("Content-Type")),
        None => return None,
    };
    let url = head.field("WARC-Target-URI");
    let digest = Some(head.field("WARC-Payload-Digest")).filter(|digest| !digest.is_empty());
    let mut entry = json!({
        "url": url,
        "mime": content_type.split(';').next().map(str::trim),
        "status": status,
        "digest": digest.unwrap_or_else(|| head.field("WARC-Block-Digest")),
        "offset": place.start.to_string(),
        "length": (place.end - place.start).to_string(),
        "filename": file,
    });
    let mut url: Url = url.parse().ok()?;
    let request = head.stored_request();
    if let Some(method) = request.head.split(' ').next().filter(|method| !matches!(*method, "" | "GET")) {
        let posted = as_query(&request);
        let parts = [url.query().unwrap_or_default(), &format!("__wb_method={method}"), &posted];
        url.set_query(Some(&parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("&")));
        (entry["method"], entry["requestBody"]) = (method.into(), posted.into());
    }
    let time: String = head.field("WARC-Date").matches(|c: char| c.is_ascii_digit()).collect();
    Some(format!("{} {time} {entry}", key(&url)))
}

/// The SURT form: the host's names from the last to the first, in lower case, with the parameters sorted.
fn key(url: &Url) -> String {
    let host = WWW.replace(url.host_str().unwrap_or_default().trim_matches(['[', ']', '.']), "");
    let host: Vec<_> = host.rsplit('.').collect();
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let path = normal(url.path());
    let folders: Vec<_> = path.split('/').filter(|folder| !folder.is_empty()).collect();
    let query = normal(url.query().unwrap_or_default());
    let query = SESSION.replace(&query, "");
    let mut parameters: Vec<_> = query.split('&').collect();
    parameters
        .sort_by_key(|pair| pair.split_once('=').map_or((*pair, None), |(name, value)| (name, Some(value))));
    let query = if query.is_empty() { String::new() } else { format!("?{}", parameters.join("&")) };
    format!("{}{port})/{}{query}", host.join(","), folders.join("/"))
}

/// With no escapes but those that it needs.
fn normal(text: &str) -> String {
    let mut bytes = text.as_bytes().to_vec();
    loop {
        let decoded: Vec<_> = percent_decode(&bytes).collect();
        if decoded.len() == bytes.len() {
            return percent_encode(&bytes, ESCAPED).to_string().to_ascii_lowercase();
        }
        bytes = decoded;
    }
}

/// What a request posts, as replay tools add it to its URL.
fn as_query(Request { head, body }: &Request) -> String {
    let has_type = |start: &str| head.contains(&format!("\r\ncontent-type: {start}"));
    let json =
        serde_json::from_slice(body).ok().filter(|_| has_type("application/json") || has_type("text/plain"));
    let mut query = if let Some(json) = json {
        let mut query = form_urlencoded::Serializer::new(String::new());
        add_values(&json, "", &mut HashMap::new(), &mut query);
        query.finish()
    } else if has_type("application/x-www-form-urlencoded") || body.is_empty() {
        percent_decode(String::from_utf8_lossy(body).replace('+', " ").as_bytes()).decode_utf8_lossy().into()
    } else {
        format!("__wb_post_data={}", data_encoding::BASE64.encode(body))
    };
    query.truncate(query.floor_char_boundary(LONGEST_POSTED));
    query
}

/// JSON whose objects keep their order, by which the values of one name are numbered.
#[derive(serde::Deserialize)]
#[serde(untagged)]
enum Posted {
    Object(indexmap::IndexMap<String, Posted>),
    Array(Vec<Posted>),
    Other(Value),
}

fn add_values<'a>(
    json: &'a Posted,
    name: &'a str,
    counts: &mut HashMap<&'a str, u32>,
    query: &mut form_urlencoded::Serializer<'_, String>,
) {
    match json {
        Posted::Object(members) => {
            members.iter().for_each(|(name, member)| add_values(member, name, counts, query))
        }
        Posted::Array(items) => items.iter().for_each(|item| add_values(item, name, counts, query)),
        Posted::Other(_) if name.is_empty() => {}
        Posted::Other(value) => {
            let count = *counts.entry(name).and_modify(|count| *count += 1).or_insert(1);
            let name = if count == 1 { name.into() } else { format!("{name}.{count}_") };
            query.append_pair(&name, &value.as_str().map_or_else(|| value.to_string(), String::from));
        }
    }
}
