//! A folder with each body as a file, laid out as the site is.
//!
//! Several URLs may want one name, so a list in the folder says which has which. It also keeps each URL's name from
//! one export to the next, and tells `--sync` which files are mosey's.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use mosey_content::media::{Content, Label};
use mosey_model::record::Record;
use percent_encoding::percent_decode_str;
use rusqlite::{Connection, OptionalExtension};
use url::Url;

use super::replacement::Replacement;
use super::url_parts;
use crate::export::scratch;
use crate::words;

/// JSON Lines, each with a URL and its path. No host's folder starts with a dot.
pub(crate) const LIST: &str = ".mosey-files.jsonl";
const LONGEST_NAME: usize = 200;
const LONGEST_PATH: usize = 900;

pub(super) struct Mirror {
    pub root: PathBuf,
    names: Connection,
    written: u64,
}

impl Mirror {
    pub(super) fn create(root: &Path) -> Result<Self> {
        fs::create_dir_all(root)?;
        // `folded` is for file systems that ignore case.
        let names = scratch::database("CREATE TABLE files (url TEXT UNIQUE, path TEXT, folded TEXT UNIQUE)")?;
        let mirror = Self { root: root.into(), names, written: 0 };
        match File::open(root.join(LIST)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            list => {
                for line in BufReader::new(list?).lines() {
                    let (url, path): (String, String) = serde_json::from_str(&line?)
                        .map_err(|_| io::Error::other(format!("its {LIST} is damaged: remove that")))?;
                    if mirror.is_own_file(&path) {
                        mirror.note(&url, &path)?;
                    }
                }
            }
        }
        Ok(mirror)
    }

    /// It lies under the root, and no symlink is on the way.
    fn is_own_file(&self, path: &str) -> bool {
        let path = Path::new(path);
        let kind = |path: &Path| fs::symlink_metadata(self.root.join(path)).map(|found| found.file_type());
        path.components().all(|part| matches!(part, Component::Normal(_)))
            && kind(path).is_ok_and(|kind| kind.is_file())
            && path
                .ancestors()
                .skip(1)
                .filter(|folder| folder.file_name().is_some())
                .all(|folder| kind(folder).is_ok_and(|kind| kind.is_dir()))
    }

    fn note(&self, url: &str, path: &str) -> Result<()> {
        self.names.prepare_cached("INSERT OR REPLACE INTO files VALUES (?, ?, ?)")?.execute((
            url,
            path,
            path.to_lowercase(),
        ))?;
        Ok(())
    }

    pub(super) fn write(&mut self, record: &Record, mut body: impl Read) -> Result<()> {
        let known: Option<String> = self
            .names
            .prepare_cached("SELECT path FROM files WHERE url = ?")?
            .query_row([&record.url], |row| row.get(0))
            .optional()?;
        let is_new = known.is_none();
        let path = known.map_or_else(|| self.new_path(record), Ok)?;
        let replacement = Replacement::begin(std::path::absolute(self.root.join(&path))?)?;
        io::copy(&mut body, &mut replacement.file())?;
        if is_new {
            self.add_to_list(&record.url, &path)?;
        }
        replacement.commit()?;
        self.written += 1;
        self.note(&record.url, &path)
    }

    /// At once, so that the next export knows the file although this one is interrupted.
    fn add_to_list(&self, url: &str, path: &str) -> io::Result<()> {
        let mut list = File::options().append(true).create(true).open(self.root.join(LIST))?;
        let whole = list.metadata()?.len();
        // A full disk must leave no half of a line.
        list.write_all(line_of(url, path).as_bytes()).inspect_err(|_| _ = list.set_len(whole))
    }

    /// It makes the folders.
    fn new_path(&self, record: &Record) -> Result<String> {
        let (folders, [plain, unique]) = names(&record.url.parse()?, record.content_type.as_deref());
        let mut path = String::new();
        for folder in folders {
            path += &folder;
            // A file has the name, or a symlink that may lead anywhere.
            while fs::symlink_metadata(self.root.join(&path)).is_ok_and(|found| !found.is_dir()) {
                path += ".d";
            }
            path += "/";
        }
        fs::create_dir_all(self.root.join(&path))?;
        let is_free = |name: &String| -> Result<bool> {
            let path = format!("{path}{name}");
            let is_listed = self
                .names
                .prepare_cached("SELECT 1 FROM files WHERE folded = ?")?
                .exists([path.to_lowercase()])?;
            Ok(!is_listed && fs::symlink_metadata(self.root.join(path)).map_or(true, |found| found.is_file()))
        };
        let mut name = if is_free(&plain)? { plain } else { unique };
        while !is_free(&name)? {
            name.insert(0, '_');
        }
        Ok(path + &name)
    }

    pub(super) fn each_file(&self, mut take: impl FnMut(&Url, &str) -> Result<()>) -> Result<()> {
        for file in self
            .names
            .prepare("SELECT url, path FROM files ORDER BY path")?
            .query_map([], |row| <(String, String)>::try_from(row))?
        {
            let (url, path) = file?;
            if self.is_own_file(&path) {
                take(&url.parse()?, &path)?;
            }
        }
        Ok(())
    }

    /// Returns a note for people.
    pub(super) fn finish(self) -> Result<String> {
        let replacement = Replacement::begin(std::path::absolute(self.root.join(LIST))?)?;
        let mut list = BufWriter::new(replacement.file());
        self.each_file(|url, path| Ok(list.write_all(line_of(url.as_str(), path).as_bytes())?))?;
        list.into_inner().map_err(io::IntoInnerError::into_error)?;
        replacement.commit()?;
        Ok(format!("Wrote {} to {}.", words::count(self.written, "file"), self.root.display()))
    }
}

fn line_of(url: &str, path: &str) -> String {
    format!("{}\n", serde_json::json!([url, path]))
}

/// A name that every usual file system takes, and that hides nothing and means nothing special.
fn safe(name: &str) -> String {
    let name = percent_decode_str(name)
        .decode_utf8_lossy()
        .replace(|c: char| c.is_control() || r#"/\<>:"|?*"#.contains(c), "_");
    let name = name[..name.floor_char_boundary(LONGEST_NAME)].trim_end_matches(['.', ' ']);
    if name.is_empty() || name.starts_with(['.', '-']) { format!("_{name}") } else { name.into() }
}

/// Its folders, its own name, and one for when another URL has that.
fn names(url: &Url, content_type: Option<&str>) -> (Vec<String>, [String; 2]) {
    let (folders, last) = url_parts::split(url);
    let is_html = content_type.is_some() && Label::parse(content_type).expected() == Content::Html;
    let is_ending = |ending: &str| {
        (1..=8).contains(&ending.len()) && ending.bytes().all(|byte| byte.is_ascii_alphanumeric())
    };
    let (stem, ending) = match last.rsplit_once('.').filter(|(_, ending)| is_ending(ending)) {
        Some((stem, ending)) if !is_html || ending.to_ascii_lowercase().contains("htm") => {
            (stem, format!(".{ending}"))
        }
        _ => (last, usual_ending(content_type, is_html).into()),
    };
    let stem = safe(&url.query().map_or(stem.into(), |query| format!("{stem}@{query}")));
    let mut length = 0;
    let fits = |folder: &String| {
        length += folder.len() + 1;
        length <= LONGEST_PATH - 2 * LONGEST_NAME
    };
    let folders = folders.into_iter().map(safe).take_while(fits).collect();
    let mark = url_parts::mark(url);
    (folders, [format!("{stem}{ending}"), format!("{stem}-{mark}{ending}")])
}

/// For a URL that has none, or a page's that would not open in a browser.
fn usual_ending(content_type: Option<&str>, is_html: bool) -> &'static str {
    let subtype = content_type
        .and_then(|name| name.split(';').next()?.rsplit(['/', '+']).next())
        .unwrap_or_default()
        .trim();
    let usual = [".css", ".json", ".xml", ".pdf", ".png", ".jpeg", ".gif", ".webp"]
        .into_iter()
        .find(|ending| ending[1..] == *subtype);
    if is_html { ".html" } else { usual.unwrap_or_default() }
}

#[cfg(test)]
mod tests {
    use mosey_model::Domain;
    use mosey_model::task::Task;
    use walkdir::WalkDir;

    use super::*;

    #[test]
    fn a_path_follows_its_url() {
        for (url, content_type, expected) in [
            ("/", "text/html", "a.test/index.html"),
            ("/a%20b/caf%C3%A9.HTM", "text/html", "a.test/a b/café.HTM"),
            ("/list.php?page=2", "text/html", "a.test/list.php@page=2.html"),
            ("/site.css?v=1", "text/css", "a.test/site@v=1.css"),
            ("/api/teas", "application/hal+json; charset=utf-8", "a.test/api/teas.json"),
            ("/.git/config", "text/plain", "a.test/_.git/config"),
        ] {
            let (folders, [name, _]) =
                names(&format!("http://a.test{url}").parse().unwrap(), Some(content_type));
            assert_eq!(format!("{}/{name}", folders.join("/")), expected);
        }
    }

    #[test]
    fn the_files_of_an_interrupted_export_are_known_to_the_next() {
        let root = tempfile::tempdir().unwrap();
        let task = Task::seed("http://a.test/page.html".parse().unwrap());
        let record = Record::of(&task, Domain::of(&task.url));
        Mirror::create(root.path()).unwrap().write(&record, io::empty()).unwrap();

        let mut known = Vec::new();
        let next = Mirror::create(root.path()).unwrap();
        next.each_file(|url, path| {
            known.push(format!("{url} {path}"));
            Ok(())
        })
        .unwrap();

        assert_eq!(known, ["http://a.test/page.html a.test/page.html"]);
    }

    #[test]
    fn every_url_gets_a_file_of_its_own_inside_the_folder() {
        let place = tempfile::tempdir().unwrap();
        let root = place.path().join("site");
        let mut mirror = Mirror::create(&root).unwrap();
        fs::create_dir(root.join("a.test")).unwrap();
        std::os::unix::fs::symlink(place.path(), root.join("a.test/a")).unwrap();
        let long = "é".repeat(200);
        let pieces =
            ["/", "/", "..", ".", "%2e", "%2f", "%5c", "%00", "?", "C:", "a", "A", ".d", ".html", &long];
        let mut urls = std::collections::BTreeSet::new();
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let tail: String = (0..random.usize(..12)).map(|_| random.choice(pieces).unwrap()).collect();
            let task = Task::seed(format!("http://a.test/{tail}").parse().unwrap());
            let content_type = random.bool().then(|| "text/html".into());
            let record = Record { content_type, ..Record::of(&task, Domain::of(&task.url)) };
            mirror.write(&record, record.url.as_bytes()).unwrap();
            urls.insert(record.url);
        }
        let files =
            WalkDir::new(&root).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file());
        let files = files.filter(|file| file.file_name() != LIST);
        assert_eq!(urls, files.map(|file| fs::read_to_string(file.path()).unwrap()).collect());
        assert_eq!(fs::read_dir(place.path()).unwrap().count(), 1);
    }
}
