//! The address of a scheduler.

use std::fmt;
use std::str::FromStr;

use url::Url;

use crate::error::{Error, Result, invalid};

#[derive(Clone, Debug)]
pub(crate) struct Address {
    /// The host. An IPv6 address has its brackets.
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Ballista's default port.
    pub const DEFAULT_PORT: u16 = 50050;

    pub fn url(&self) -> String {
        format!("http://{}:{}", self.host, self.port)
    }
}

impl FromStr for Address {
    type Err = Error;

    /// Parses `df://HOST:PORT`, with or without the scheme and the port.
    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let url = Url::parse(&if text.contains("://") { text.into() } else { format!("df://{text}") }).ok();
        let is_bare = |url: &Url| {
            let has_user = !url.username().is_empty() || url.password().is_some();
            url.scheme() == "df" && !has_user && matches!(url.path(), "" | "/") && url.query().is_none()
        };
        let address = url.filter(is_bare).and_then(|url| {
            let host = url.host_str().filter(|host| !host.is_empty())?.into();
            Some(Self { host, port: url.port().unwrap_or(Self::DEFAULT_PORT) })
        });
        // The text is not repeated, as it may have a password.
        let Some(address) = address else {
            invalid!("A scheduler's address is df://HOST:PORT, as in df://127.0.0.1:50050.")
        };
        Ok(address)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "df://{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn the_scheme_and_the_port_may_be_left_out_and_nothing_may_be_added() {
        let read = |text: &str| text.parse::<Address>().ok().map(|address| address.to_string());
        for text in ["df://a:50050", "DF://a:50050/", " a:50050 ", "a"] {
            assert_eq!(read(text).as_deref(), Some("df://a:50050"), "{text}");
        }
        assert_eq!(read("[::1]:7").as_deref(), Some("df://[::1]:7"));
        for text in ["", "df://", "https://a:1", "df://u:p@a:1", "a:1/b", "a:port", "a:65536", "a b"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
