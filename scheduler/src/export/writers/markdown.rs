//! A folder with a Markdown file for each page.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use mosey_model::task::Role;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::Url;
use walkdir::WalkDir;

use super::replacement::{Replacement, regular_file};
use super::url_parts;
use crate::rows::Row;
use crate::words;

const LONGEST_NAME: usize = 120;
const LONGEST_URL_LINE: u64 = 1 << 20;
const MOST_FOLDERS: usize = 7;
const PAGE_ENDINGS: [&str; 7] = ["html", "htm", "xhtml", "php", "aspx", "jsp", "md"];

pub(super) struct MarkdownFolder {
    pub root: PathBuf,
    written: u64,
}

impl MarkdownFolder {
    pub(super) fn create(root: &Path) -> io::Result<Self> {
        fs::create_dir_all(root).map(|()| Self { root: root.into(), written: 0 })
    }

    pub(super) fn write(
        &mut self,
        Row { record, change, fields, body, metadata, .. }: &Row,
    ) -> io::Result<()> {
        let (Some(Some(markdown)), Some(metadata), false) = (body, metadata, record.role == Role::Asset)
        else {
            return Ok(());
        };
        let url = record.url.parse().map_err(io::Error::other)?;
        let [plain, unique] = paths(&url).map(|path| self.root.join(path));
        // The files themselves say which names are taken, on a file system that ignores case too.
        let is_ours = |path: &Path| url_in(path).as_ref() == Some(&url);
        let is_taken = is_ours(&unique) || (plain.exists() && !is_ours(&plain));
        let path = if is_taken { unique } else { plain };
        fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
        let fields = Some(fields).filter(|fields| !fields.is_empty());
        let facts = metadata.facts().map(|(name, value)| (name, json!(value)));
        let rest = [
            ("partial", json!(record.partial)),
            ("change", json!(change)),
            ("fields", json!(fields)),
            ("meta", json!(record.meta)),
        ];
        let mut text = Vec::new();
        writeln!(text, "---\nurl: {}", yaml(&json!(record.url)))?;
        for (name, value) in facts.chain(rest).filter(|(_, value)| !value.is_null()) {
            writeln!(text, "{name}: {}", yaml(&value))?;
        }
        writeln!(text, "---\n\n{markdown}")?;
        self.written += 1;
        let Some(target) = regular_file(&path)? else { return fs::write(path, text) };
        let replacement = Replacement::begin(target)?;
        replacement.file().write_all(&text)?;
        replacement.commit()
    }

    /// Only the files that name a URL as mosey's do, and lie where mosey puts that URL.
    pub(super) fn each_file(
        &self,
        mut take: impl FnMut(&Url, PathBuf) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        for entry in WalkDir::new(&self.root).min_depth(2).max_depth(MOST_FOLDERS + 2) {
            let entry = entry?;
            let path = entry.path();
            let is_page =
                entry.file_type().is_file() && path.extension().is_some_and(|ending| ending == "md");
            let is_in_place = |url: &Url| paths(url).iter().any(|place| self.root.join(place) == path);
            if let Some(url) = is_page.then(|| url_in(path)).flatten().filter(is_in_place) {
                take(&url, entry.into_path())?;
            }
        }
        Ok(())
    }

    pub(super) fn note(&self) -> String {
        format!("Wrote {} to {}.", words::count(self.written, "page"), self.root.display())
    }
}

/// The URL that a file's front matter starts with.
fn url_in(path: &Path) -> Option<Url> {
    // A pipe would wait for a writer.
    let file = path.is_file().then(|| File::open(path).ok()).flatten()?;
    let line = BufReader::new(file.take(LONGEST_URL_LINE)).lines().nth(1)?.ok()?;
    serde_json::from_str(line.strip_prefix("url: ")?).ok()
}

/// JSON is YAML, apart from a few characters that YAML wants escaped.
fn yaml(value: &Value) -> String {
    let escaped = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.into(),
    };
    value.to_string().chars().map(escaped).collect()
}

/// Only letters, digits and `-_.`, and no dot at either end.
fn safe(name: &str) -> String {
    let name = percent_decode_str(name)
        .decode_utf8_lossy()
        .replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_");
    let name = name[..name.floor_char_boundary(LONGEST_NAME)].trim_matches('.');
    if name.is_empty() { "_" } else { name }.into()
}

/// The page's own path, and one for when another URL has that.
fn paths(url: &Url) -> [PathBuf; 2] {
    let (folders, last) = url_parts::split(url);
    let stem = last
        .rsplit_once('.')
        .filter(|(_, ending)| PAGE_ENDINGS.contains(ending))
        .map_or(last, |(stem, _)| stem);
    let stem = safe(&url.query().map_or(stem.into(), |query| format!("{stem}_{query}")));
    // A folder must not have a name that a file may get.
    let folder = |name: &str| {
        Some(safe(name)).map(|name| if name.to_lowercase().ends_with(".md") { name + "_" } else { name })
    };
    let folders: PathBuf = folders.into_iter().take(1 + MOST_FOLDERS).filter_map(folder).collect();
    let mark = url_parts::mark(url);
    [folders.join(format!("{stem}.md")), folders.join(format!("{stem}-{mark}.md"))]
}

#[cfg(test)]
mod tests {
    use std::path::Component;

    use super::*;

    #[test]
    fn a_path_follows_its_url() {
        let path = |url: &str| paths(&url.parse().unwrap())[0].display().to_string();
        assert_eq!(path("http://a.test/"), "a.test/index.md");
        assert_eq!(path("http://a.test:81/x.md/caf%C3%A9.html?p=2"), "a.test_81/x.md_/café_p_2.md");
    }

    #[test]
    fn no_url_leads_out_of_the_folder_or_past_what_a_file_system_allows() {
        let long = "é".repeat(200);
        let pieces = ["/", "..", ".", "%2e", "%2f", "%5c", "%00", "\\", "?", "C:", "~", "a", &long];
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let tail: String = (0..random.usize(..30)).map(|_| random.choice(pieces).unwrap()).collect();
            for path in paths(&format!("http://a.test/{tail}").parse().unwrap()) {
                let is_plain = |part| matches!(part, Component::Normal(name) if name.len() < 255);
                assert!(path.starts_with("a.test") && path.components().all(is_plain), "{path:?}");
                assert!(
                    path.as_os_str().len() < 1024 && !path.to_string_lossy().contains(['\0', '\\']),
                    "{path:?}"
                );
            }
        }
    }
}
