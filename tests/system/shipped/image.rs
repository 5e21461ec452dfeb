//! The Dockerfile, which cannot be built here, against the workspace that it builds.

use std::fs;

use super::{read, tool};
use crate::support::scratch;

/// The arguments of each instruction of this kind.
fn instructions(kind: &str) -> Vec<String> {
    let dockerfile = read("deploy/Dockerfile");
    dockerfile.lines().filter_map(|line| Some(line.strip_prefix(kind)?.strip_prefix(' ')?.into())).collect()
}

pub(super) fn workdir() -> String {
    instructions("WORKDIR").pop().unwrap()
}

#[track_caller]
pub(super) fn assert_pinned(image: &str) {
    let (_, tag) = image.rsplit_once(':').unwrap_or_default();
    assert!(
        tag.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit()) && tag.contains('.'),
        "{image}"
    );
}

#[test]
fn the_image_is_built_by_the_workspace_s_rust_and_does_not_run_as_root() {
    let bases = instructions("FROM");
    assert!(bases[0].starts_with(concat!("rust:", env!("CARGO_PKG_RUST_VERSION"), ".")), "{bases:?}");
    bases.iter().filter(|base| !base.starts_with("plain")).for_each(|base| assert_pinned(base));
    let user = instructions("USER").pop().unwrap();
    assert_ne!(user.split(':').next().unwrap().parse::<u32>().unwrap(), 0);
}

#[test]
fn the_build_context_holds_a_whole_workspace() {
    let context = scratch::folder();
    for kept in read(".dockerignore").lines().filter_map(|line| line.strip_prefix('!')) {
        tool("cp", &["-R", kept, context.path().to_str().unwrap()]);
    }
    let manifest = context.path().join("Cargo.toml");
    let args = ["metadata", "--no-deps", "--format-version=1", "--manifest-path", manifest.to_str().unwrap()];
    let workspace: serde_json::Value = serde_json::from_str(&tool(env!("CARGO"), &args)).unwrap();

    let targets = super::items(&workspace["packages"]).flat_map(|package| super::items(&package["targets"]));
    let sources: Vec<_> = targets.map(|target| super::text(&target["src_path"])).collect();
    assert!(sources.iter().any(|source| source.ends_with("cli/main.rs")), "{sources:?}");
    assert!(sources.iter().all(|source| fs::exists(source).unwrap()), "{sources:?}");
}
