//! What counts as a secret, going by its name or by its place in a URL.

/// Parts of the names under which secrets are given.
const KEYS: [&str; 17] = [
    "secret",
    "password",
    "passwd",
    "passphrase",
    "token",
    "credential",
    "authorization",
    "bearer",
    "accesskey",
    "accountkey",
    "apikey",
    "privatekey",
    "ssekey",
    "gcsencryptionkey",
    "decryptionkey",
    "serviceaccount",
    "connectionstring",
];

pub(crate) const MASK: &str = "***";

/// Whether `text` has the name of a secret in it, however that is punctuated.
pub(crate) fn is_named_in(text: &str) -> bool {
    let letters = letters(text);
    KEYS.iter().any(|key| letters.contains(key))
}

/// The value of the property `key`, as it may be shown.
pub(crate) fn masked(key: &str, value: &str) -> String {
    // A connection string holds its keys and their values.
    let mut assigned = value.split_inclusive('=').filter_map(|part| part.strip_suffix('='));
    let holds_one = assigned.any(|before| before.trim_end().rsplit([' ', ';', '&', '?', ',']).take(1).any(is_named_in));
    if is_named_in(key) || holds_one {
        return MASK.into();
    }
    let secrets = value.split_whitespace().flat_map(in_url).filter(|secret| !secret.is_empty());
    secrets.fold(value.into(), |shown, secret| shown.replace(secret, MASK))
}

/// The password and the query of a URL.
pub(crate) fn in_url(text: &str) -> impl Iterator<Item = &str> {
    let rest = text.split_once(":/").map_or("", |(_, rest)| rest.trim_start_matches('/'));
    let password = rest.rsplit_once('@').and_then(|(user, _)| user.split_once(':'));
    password.into_iter().chain(rest.split_once('?')).map(|(_, secret)| secret)
}

pub(crate) fn letters(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase()).collect()
}
