//! `tests/public-api.txt` lists the crate's public API, so that every change to it shows in a diff.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;

use crate::support::{is_blessing, project};

const BLESS: &str = "BLESS=1 cargo test --test it public_api -- --ignored";

/// No program can name these, and they come and go with the compiler.
const UNSTABLE_TRAITS: [&str; 3] = ["marker::Freeze", "marker::StructuralPartialEq", "marker::UnsafeUnpin"];

/// Has rustdoc describe the crate, and returns the JSON file.
fn rustdoc_json() -> PathBuf {
    // The JSON format is unstable. Were cargo itself given RUSTC_BOOTSTRAP, it would build every dependency again.
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let rustdoc = scratch.join("unstable-rustdoc");
    fs::write(&rustdoc, "#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc \"$@\"\n").unwrap();
    fs::set_permissions(&rustdoc, fs::Permissions::from_mode(0o755)).unwrap();

    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["rustdoc", "--locked", "--lib", "--features", "cluster"]).env("RUSTDOC", rustdoc);
    cargo.args(["--", "-Z", "unstable-options", "--output-format", "json"]);
    // Cargo has set these for the test, and some build scripts would take them for a change.
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST"))
    {
        cargo.env_remove(name);
    }
    let output = cargo.current_dir(project("")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    scratch.with_file_name("doc").join("datafusion_evolve.json")
}

#[test]
#[ignore = "runs rustdoc"]
fn the_listing_is_up_to_date() {
    // Auto traits stay in: a type that is no longer `Send` breaks programs.
    let api = public_api::Builder::from_rustdoc_json(rustdoc_json()).omit_blanket_impls(true).build().unwrap();
    let is_stable = |line: &String| !UNSTABLE_TRAITS.iter().any(|name| line.contains(name));
    let found: String = api.items().map(|item| format!("{item}\n")).filter(is_stable).collect();
    let listing = project("tests/public-api.txt");
    if is_blessing() {
        fs::write(&listing, &found).unwrap();
    }
    let listed = fs::read_to_string(listing).unwrap();
    let only_in = |one: &str, other: &str| one.lines().filter(|line| !other.lines().contains(line)).join("\n");
    assert!(
        found == listed,
        "The public API has changed. If you meant that, run: {BLESS}\n\nRemoved:\n{}\n\nAdded:\n{}",
        only_in(&listed, &found),
        only_in(&found, &listed),
    );
}
