//! What a render gives beside its DOM, which becomes the reply's body.

use mosey_store::Spool;
use reqwest::header::HeaderMap;
use url::Url;

#[derive(Default)]
pub(crate) struct Rendering {
    /// It is stored in the DOM's place.
    pub picture: Option<Picture>,
    pub original: Original,
    /// For an archive: the files that it loaded, and the WARC records of its other requests.
    pub files: Vec<Url>,
    pub loaded: Vec<Spool>,
    pub session: Session,
    pub notes: Vec<String>,
    /// Some of the page is missing, and not because robots.txt or the job ruled it out.
    pub is_partial: bool,
    /// The job's `--exclude` kept a request from being sent.
    pub has_exclusions: bool,
    /// Where a script tried to take the browser.
    pub moved_to: Option<Url>,
}

impl Rendering {
    /// Whether another job would get the same from a new tab.
    pub(crate) fn is_repeatable(&self) -> bool {
        !self.is_partial
            && !self.has_exclusions
            && self.moved_to.is_none()
            && self.session != Session::Inherited
    }
}

pub(crate) struct Picture {
    pub content_type: &'static str,
    pub bytes: Vec<u8>,
    /// What it shows, if that has to be screened. `None` if some of it cannot be read.
    pub text: Option<String>,
}

/// What the server sent.
#[derive(Default)]
pub(crate) enum Original {
    /// The reply was not rendered.
    #[default]
    Itself,
    Kept {
        headers: Box<HeaderMap>,
        body: Spool,
    },
    /// It must not be stored.
    Withheld,
}

/// The cookies and storage that a tab carries from page to page.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Session {
    #[default]
    None,
    /// The page came to a new tab, and left some.
    Started,
    /// The page may have seen those of an earlier one.
    Inherited,
}
