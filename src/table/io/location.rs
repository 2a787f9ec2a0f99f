//! Parsing and redacting locations.
//!
//! Iceberg's locations look like URLs but are not escaped: Java takes `%20` in one as three
//! characters of the file's name. So do we, except on the web.

use std::path::{Component, PathBuf};

use object_store::path::{Path, PathPart};
use url::Url;

use crate::error::{Error, Result, invalid};

/// A location, taken apart.
pub(super) enum Address {
    Disk(PathBuf),
    Remote(Root, Path),
}

/// The part of a location that picks a store.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Root {
    S3 { bucket: String },
    Gcs { bucket: String },
    Azure { container: String, host: Option<String> },
    Web { origin: String, query: Option<String> },
}

impl Address {
    /// Parses a location. A relative path starts at the working directory, and one with `~` at the home folder.
    pub fn parse(location: &str) -> Result<Self> {
        if let Ok(rest) = std::path::Path::new(location).strip_prefix("~") {
            let home = std::env::home_dir()
                .ok_or_else(|| unusable(location, "there is no home folder. Write the whole path"))?;
            return disk(&home.join(rest).to_string_lossy());
        }
        let Some((scheme, rest)) = split_scheme(plain(location)) else { return disk(plain(location)) };
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        let shown = redact(location);
        let name = |name: &str| {
            if !is_host_name(name) {
                invalid!(
                    "{shown} does not start with the name of a bucket or container. Write it as in s3://bucket/path."
                );
            }
            Ok(name.to_owned())
        };
        let root = match scheme.to_lowercase().as_str() {
            "s3" | "s3a" | "s3n" => Root::S3 { bucket: name(authority)? },
            "gs" | "gcs" => Root::Gcs { bucket: name(authority)? },
            "abfs" | "abfss" | "wasb" | "wasbs" => match authority.split_once('@') {
                Some((container, host)) => Root::Azure { container: name(container)?, host: Some(name(host)?) },
                None => Root::Azure { container: name(authority)?, host: None },
            },
            "http" | "https" => return web(location),
            "file" => invalid!("{shown} names a host. A local file is file:///path, with three slashes."),
            _ => {
                return Err(Error::Unsupported(format!(
                    "Cannot access {shown}: the schemes are file, s3, gs, abfs, wasb, http and their variants."
                )));
            }
        };
        Ok(Self::Remote(root, object_key(location, key)?))
    }
}

/// The path of an object. Some writers leave `//` in a key. A store keeps it, though `Path::parse` would not.
fn object_key(location: &str, key: &str) -> Result<Path> {
    let key = key.trim_end_matches('/');
    if key.starts_with('/') {
        return Err(unusable(location, "its key starts with a slash, which the object_store crate cannot address"));
    }
    let join = |path: Path, part| PathPart::parse(part).map(|part| path.join(part));
    key.split('/').try_fold(Path::default(), join).map_err(|error| unusable(location, error))
}

/// Whether `name` can become part of a server's name as it is.
pub(super) fn is_host_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}

fn disk(path: &str) -> Result<Address> {
    let mut clean = PathBuf::new();
    for part in std::path::absolute(path).map_err(|error| unusable(path, error))?.components() {
        match part {
            Component::ParentDir => _ = clean.pop(),
            part => clean.push(part),
        }
    }
    Ok(Address::Disk(clean))
}

fn web(location: &str) -> Result<Address> {
    let url = Url::parse(location).map_err(|error| unusable(location, error))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(unusable(location, "a user or password in a URL is not supported. Download the file first"));
    }
    let root = Root::Web { origin: url.origin().ascii_serialization(), query: url.query().map(Into::into) };
    Ok(Address::Remote(root, Path::from_url_path(url.path()).map_err(|error| unusable(location, error))?))
}

pub(super) fn unusable(location: &str, cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("'{}' is not a usable location: {cause}", redact(location)))
}

fn split_scheme(location: &str) -> Option<(&str, &str)> {
    let is_scheme = |text: &str| text.len() > 1 && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-:".contains(c));
    location.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
}

/// Splits after the slash that starts the path, whatever the scheme.
pub(super) fn split_root(location: &str) -> (&str, &str) {
    let rest = split_scheme(location).map_or(location, |(_, rest)| rest);
    let key = rest.split_once('/').map_or("", |(_, key)| key);
    location.split_at(location.len() - key.len())
}

/// One spelling for `file:///a`, `file:/a` and `/a`, and for `./a` and `a`.
fn plain(location: &str) -> &str {
    let Some((_, rest)) = location.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file")) else {
        return location
            .strip_prefix("./")
            .filter(|rest| !rest.is_empty() && !rest.starts_with('/'))
            .unwrap_or(location);
    };
    match rest.strip_prefix("//localhost").or(rest.strip_prefix("//")) {
        Some(path) if path.starts_with(['/', '.']) => path,
        Some(_) => location,
        None => rest,
    }
}

pub(crate) fn is_relative(location: &str) -> bool {
    split_scheme(plain(location)).is_none() && !std::path::Path::new(plain(location)).has_root()
}

/// The rest of `location` after `prefix`, if that matches whole segments: nothing, or a slash and more.
pub(super) fn below<'a>(location: &'a str, prefix: &str) -> Option<&'a str> {
    let prefix = plain(prefix);
    let rest = plain(location).strip_prefix(prefix.strip_suffix('/').unwrap_or(prefix))?;
    (rest.is_empty() || rest.starts_with('/')).then_some(rest)
}

/// `location` without the password or the query that a URL may hold.
pub(crate) fn redact(location: &str) -> String {
    let Some((scheme, rest)) = split_scheme(location) else { return redact_mistyped(location) };
    // A password is not always escaped, so it may hold any character.
    let has_password =
        |user: &str| user.trim_start_matches('/').split('/').next().is_some_and(|start| start.contains(':'));
    let rest = rest.rsplit_once('@').filter(|(user, _)| has_password(user)).map_or(rest, |(_, rest)| rest);
    format!("{scheme}://{}", rest.split_once('?').map_or(rest, |(path, _)| path))
}

/// As [`redact`], for a URL that lacks its scheme or a slash, and so looks like a relative path.
fn redact_mistyped(location: &str) -> String {
    let has_password =
        |user: &str| is_relative(location) && user.split('/').next().is_some_and(|start| start.contains(':'));
    match location.rsplit_once('@') {
        Some((user, rest)) if has_password(user) => format!("***@{}", rest.split('?').next().unwrap_or(rest)),
        _ => location.into(),
    }
}
