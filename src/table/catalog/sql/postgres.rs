//! The settings of a PostgreSQL connection, from a URL of libpq's or of JDBC's, and `jdbc.*` properties.

use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use crate::error::{Error, Result, invalid};
use crate::table::io::Properties;

/// Parameters that decide neither where a connection leads nor how it is protected. The last three are not the
/// driver's, but those of Java's catalog.
const TUNING: [&str; 17] = [
    "connecttimeout",
    "connect_timeout",
    "logintimeout",
    "sockettimeout",
    "tcpkeepalive",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_count",
    "preparethreshold",
    "rewritebatchedinserts",
    "defaultrowfetchsize",
    "stringtype",
    "client_encoding",
    "schema-version",
    "strict-mode",
    "init-catalog-tables",
];

/// `rest` is what follows the URL's scheme.
pub(super) fn options(rest: &str, properties: &Properties) -> Result<PgConnectOptions> {
    let mut url = parse(rest)?;
    let of_url = url.query_pairs().map(|(key, value)| (key.into_owned(), value.into_owned()));
    let of_properties =
        properties.0.iter().filter_map(|(key, value)| Some((key.strip_prefix("jdbc.")?.to_owned(), value.clone())));
    let parameters: Vec<_> = of_url.chain(of_properties).collect();
    // The last value wins, and properties come last.
    let get = |name: &str| parameters.iter().rfind(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);

    url.set_query(None);
    for (key, value) in &parameters {
        if let Some((key, value)) = for_driver(key, value)? {
            url.query_pairs_mut().append_pair(key, &value);
        }
    }
    let Ok(options) = PgConnectOptions::from_url(&url) else {
        invalid!("A parameter of the uri has a value that PostgreSQL does not know. Check sslmode, port and hostaddr.");
    };
    let asks_for_tls = get("ssl").is_some_and(|flag| !flag.eq_ignore_ascii_case("false"));
    let trusts_anyone = get("sslfactory").is_some_and(|class| class.ends_with(".NonValidatingFactory"));
    Ok(match (asks_for_tls && get("sslmode").is_none(), trusts_anyone) {
        (true, false) => options.ssl_mode(PgSslMode::VerifyFull),
        (true, true) => options.ssl_mode(PgSslMode::Require),
        (false, _) => options,
    })
}

/// Refuses a URL in which a password could be taken for a host, a database or a parameter, and so be shown or sent.
fn parse(rest: &str) -> Result<Url> {
    // JDBC's `jdbc:postgresql:name` is a database on this machine.
    let is_whole = |url: &Url| {
        (rest.starts_with("//") || !rest.contains([':', '/']))
            && !url.path().contains(['@', ':'])
            && url.fragment().is_none()
            && url.query_pairs().all(|(key, _)| !key.contains('@'))
    };
    Url::parse(&format!("postgresql:{rest}")).ok().filter(is_whole).ok_or_else(|| {
        Error::Invalid(
            "The uri is not a valid PostgreSQL URL. Write postgresql://user:password@host:port/database, with two \
             slashes and one host, and percent-encode special characters in the password."
                .into(),
        )
    })
}

/// A parameter as sqlx spells it, which would pass over one that it does not know.
fn for_driver(key: &str, value: &str) -> Result<Option<(&'static str, String)>> {
    let lower = key.to_lowercase();
    let name = match lower.as_str() {
        "currentschema" => {
            let path = value.replace('\\', "\\\\").replace(' ', "\\ ");
            return Ok(Some(("options", format!("-c search_path={path}"))));
        }
        "user" if value.trim().is_empty() => return Ok(None),
        "user" => "user",
        "password" => "password",
        "host" => "host",
        "hostaddr" => "hostaddr",
        "port" => "port",
        "dbname" => "dbname",
        "options" => "options",
        "applicationname" | "application_name" => "application_name",
        "sslmode" | "ssl-mode" => "sslmode",
        "sslrootcert" | "ssl-root-cert" | "ssl-ca" => "sslrootcert",
        "sslcert" | "ssl-cert" => "sslcert",
        "sslkey" | "ssl-key" => "sslkey",
        "statement-cache-capacity" => "statement-cache-capacity",
        "ssl" => return Ok(None),
        "sslfactory" if value.starts_with("org.postgresql.ssl.") && !value.contains("SingleCert") => return Ok(None),
        "channel_binding" | "channelbinding" | "gssencmode" if value != "require" => return Ok(None),
        name if TUNING.contains(&name) => return Ok(None),
        _ => {
            return Err(Error::Unsupported(format!(
                "The connection parameter {key} cannot be honoured. Take it out of the uri or the jdbc.* properties."
            )));
        }
    };
    Ok(Some((name, value.into())))
}
