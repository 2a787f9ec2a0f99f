//! The names of a table's metadata files.

/// How a version's name can end, in the order that Java tries them.
pub(super) const SUFFIXES: [&str; 3] = [".metadata.json", ".gz.metadata.json", ".metadata.json.gz"];

/// A metadata file in the folder.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Version {
    pub number: u64,
    pub file: String,
    /// Whether the file is named as this kind of catalog names its own.
    pub is_ours: bool,
}

impl Version {
    /// Reads `v7.metadata.json`, or `00007-uuid.metadata.json` as other catalogs write it. Any other is number 0.
    pub fn of(file: &str) -> Option<Self> {
        let stem = SUFFIXES.iter().rev().find_map(|suffix| file.strip_suffix(suffix))?;
        let ours = stem.strip_prefix('v').and_then(number);
        let number = ours.or_else(|| number(stem.split_once('-')?.0)).unwrap_or(0);
        Some(Self { number, file: file.into(), is_ours: ours.is_some() })
    }

    pub fn ours(number: u64, suffix: &str) -> Self {
        Self { number, file: format!("v{number}{suffix}"), is_ours: true }
    }

    pub fn stem(&self) -> &str {
        SUFFIXES.iter().rev().find_map(|suffix| self.file.strip_suffix(suffix)).unwrap_or_default()
    }
}

/// XTable numbers its versions by the nanosecond.
pub(super) fn number(digits: &str) -> Option<u64> {
    digits.parse::<i64>().ok()?.try_into().ok()
}

/// The metadata files among `files`, oldest first. Of two with one number, the one that Java would read comes last.
pub(super) fn versions_among(files: &[String]) -> Vec<Version> {
    let mut versions: Vec<_> = files.iter().filter_map(|file| Version::of(file)).collect();
    versions.sort_by_key(|version| (version.number, std::cmp::Reverse(version.file.len())));
    versions
}
