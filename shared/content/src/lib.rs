//! Internal to mosey, with no stable API: bytes in, meaning out. It has no I/O, and is the only reader of a page.
//!
//! - What a body is: its [`coding`], [`extent`], [`media`] type and `encoding`.
//! - For a crawl: a [`page`]'s title, [`directives`] and [`found`] URLs, a [`listing`] with its [`dates`],
//!   and a seed's [`pagination`].
//! - For an export: a [`document`]'s [`metadata`], [`fields`] and [`anchors`], and the [`selection`] of it as text or Markdown.
//!   That is its `view`, which by default is cut to its `main_content`. A [`pdf`] is read apart.
//! - [`personal`] data, and how it is taken out.
#![doc(hidden)]
#![forbid(clippy::disallowed_methods, clippy::disallowed_types, clippy::disallowed_macros)]

pub mod anchors;
mod code;
pub mod coding;
pub mod dates;
pub mod directives;
pub mod document;
mod encoding;
pub mod extent;
pub mod fields;
pub mod found;
mod html;
mod json_ld;
pub mod listing;
mod main_content;
mod markdown;
mod markup;
pub mod media;
pub mod metadata;
pub mod page;
pub mod pagination;
mod parse;
mod pattern;
pub mod pdf;
pub mod personal;
mod refresh;
pub mod selection;
mod syntax;
mod tags;
mod text;
mod view;
mod word_list;
mod xml;
