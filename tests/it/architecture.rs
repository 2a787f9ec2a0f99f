//! The groups of `src/` keep their order, and `evolve/` does no I/O.

use std::collections::BTreeMap;
use std::fs;

use itertools::Itertools;
use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::support::{files_under, project};

/// Each may use only those before it.
const GROUPS: [&str; 8] = ["evolve", "table", "exec", "sources", "workflow", "session", "shell", "bin"];
/// The modules that every group may use. They may use `evolve`, whose plans an error carries.
const SHARED: [&str; 2] = ["error", "progress"];
/// The modules that stand above all groups.
const TOP: [&str; 2] = ["lib", "fuzz"];

/// Code in `evolve/` may have no path that starts with one of these.
const IO: [&str; 12] = [
    "async",
    "async_trait",
    "futures",
    "object_store",
    "reqwest",
    "sqlx",
    "tokio",
    "std::env",
    "std::fs",
    "std::net",
    "std::process",
    "tempfile",
];

type Path = Vec<String>;

/// Every path and lone word in the code, macros included. `a::{b, c}` gives `a::b` and `a::c`.
fn paths(code: TokenStream) -> Vec<Path> {
    let (mut found, mut path, mut colons) = (vec![], Path::new(), 0);
    for token in code {
        if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
            colons += 1;
            continue;
        }
        let continues_path = std::mem::take(&mut colons) == 2;
        if !continues_path {
            found.push(std::mem::take(&mut path));
        }
        match token {
            TokenTree::Ident(word) => path.push(word.to_string()),
            TokenTree::Group(list) if continues_path && list.delimiter() == Delimiter::Brace => {
                let prefix = std::mem::take(&mut path);
                found.extend(paths(list.stream()).into_iter().map(|rest| [prefix.clone(), rest].concat()));
            }
            TokenTree::Group(group) => found.extend(paths(group.stream())),
            TokenTree::Punct(_) | TokenTree::Literal(_) => {}
        }
    }
    found.push(path);
    found.retain(|path| !path.is_empty());
    found
}

/// The files of `src/`, each with its path from there.
fn sources() -> Vec<(String, String)> {
    let src = project("src");
    let files = files_under(&src, ".rs").into_iter();
    files
        .map(|file| (file.strip_prefix(&src).unwrap().display().to_string(), fs::read_to_string(file).unwrap()))
        .collect()
}

/// The top-level module of each name that `lib.rs` exports.
fn exports() -> BTreeMap<String, String> {
    let paths = paths(fs::read_to_string(project("src/lib.rs")).unwrap().parse().unwrap());
    paths
        .into_iter()
        .filter(|path| path.len() > 1)
        .map(|path| (path[path.len() - 1].clone(), path[0].clone()))
        .collect()
}

/// The name at the crate's root that `path` goes through, in a module that is `depth` levels below the root.
fn root_name(path: &[String], depth: usize) -> Option<&String> {
    match path.iter().take_while(|word| *word == "super").count() {
        0 if path[0] == "crate" => path.get(1),
        supers if supers > 0 && supers >= depth => path.get(supers),
        _ => None,
    }
}

/// The paths by which the code of `file` uses a later group.
fn uses_out_of_order(file: &str, code: &str, exports: &BTreeMap<String, String>) -> Vec<String> {
    let module = file.trim_end_matches(".rs").trim_end_matches("/mod").split('/').collect_vec();
    let rank = |name: &str| match name {
        _ if SHARED.contains(&name) => Some(0),
        _ if TOP.contains(&name) => Some(GROUPS.len()),
        _ => GROUPS.iter().position(|group| *group == name),
    };
    let own_rank = rank(module[0]).unwrap_or_else(|| panic!("src/{file} is in no group: move it into one"));
    let is_later = |path: &Path| {
        let used = root_name(path, module.len()).map(|name| exports.get(name).unwrap_or(name));
        used.and_then(|name| rank(name)).is_some_and(|rank| rank > own_rank)
    };
    paths(code.parse().unwrap()).into_iter().filter(is_later).map(|path| path.join("::")).collect()
}

fn uses_of_io(code: &str) -> Vec<String> {
    let is_io = |path: &Path| IO.iter().any(|io| path.iter().take(io.split("::").count()).join("::") == *io);
    paths(code.parse().unwrap()).into_iter().filter(is_io).map(|path| path.join("::")).collect()
}

#[test]
fn each_group_uses_only_those_before_it() {
    let exports = exports();
    for (file, code) in sources() {
        let uses = uses_out_of_order(&file, &code, &exports);
        assert!(uses.is_empty(), "src/{file} uses {uses:?}, but a group may use only those before it in {GROUPS:?}");
    }
}

#[test]
fn evolve_does_no_io() {
    let files = sources().into_iter().filter(|(file, _)| file.starts_with("evolve/")).collect_vec();
    assert!(!files.is_empty());
    for (file, code) in files {
        let uses = uses_of_io(&code);
        assert!(uses.is_empty(), "src/{file} uses {uses:?}, but evolve/ does no I/O");
    }
}

#[test]
fn a_use_is_found_however_it_is_spelt() {
    let code = "
        /// Links, such as [`crate::Session`], are no uses.
        use crate::{Error, evolve::model, exec::{scan, write}};
        use super::super::sources;
        use super::session;
        use std::{fmt, fs::File};
        async fn run(session: crate::Session) { log!(crate::shell::name(), tokio::spawn::<T>) }";
    assert_eq!(
        uses_out_of_order("table/io.rs", code, &exports()),
        ["crate::exec::scan", "crate::exec::write", "super::super::sources", "crate::Session", "crate::shell::name"]
    );
    assert_eq!(uses_of_io(code), ["std::fs::File", "async", "tokio::spawn"]);
}
