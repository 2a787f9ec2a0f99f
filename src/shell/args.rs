//! The command line.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use datafusion_cli::object_storage::instrumented::InstrumentedObjectStoreMode;
use datafusion_cli::pool_type::PoolType;
use datafusion_cli::print_options::MaxRows;

use super::format::Format;
use crate::Hazard;
use crate::evolve::syntax::table_name;
use crate::workflow::changeset::sql_files;

const AFTER_HELP: &str = "\
With no -c or -f, statements come from the prompt or from standard input.

Examples:
  datafusion-evolve -c \"CREATE OR EVOLVE TABLE orders (id BIGINT NOT NULL, note STRING)\"
  datafusion-evolve -w /data/warehouse --check -f schema.sql
  datafusion-evolve --catalog prod -f schema/ --save-plan plan.sql --format markdown
  datafusion-evolve --catalog prod --apply plan.sql
  datafusion-evolve -P type=rest -P uri=http://localhost:8181

Exit codes: 0 success, 1 a statement failed, 2 bad usage, 3 --check found a difference,
4 a step cannot run (with --save-plan or --deny), 130 interrupted.";

/// Preview and commit changes to Apache Iceberg tables, in DataFusion SQL.
// No `Debug`: properties hold secrets.
#[derive(Parser)]
#[command(name = "datafusion-evolve", bin_name = "datafusion-evolve", version, after_help = AFTER_HELP)]
pub(super) struct Args {
    /// Run these statements, then exit
    #[arg(short, long, value_name = "SQL", num_args = 1.., value_parser = statements)]
    pub command: Vec<String>,
    /// Run these files, or the .sql files of these folders, then exit
    #[arg(short, long, num_args = 1.., value_parser = files)]
    pub file: Vec<Files>,
    /// Run these files first; at the prompt, instead of ~/.datafusionrc
    #[arg(short, long, value_name = "FILE", num_args = 1.., value_parser = file)]
    pub rc: Vec<PathBuf>,
    /// Write nothing: plan each change on top of those before it
    #[arg(long)]
    pub dry_run: bool,
    /// As --dry-run, and exit 3 if any plan has a step
    #[arg(long)]
    pub check: bool,
    /// Rewrite and check data files on this scheduler's executors
    #[arg(long, value_name = "df://HOST:PORT")]
    pub cluster: Option<String>,

    /// As --dry-run, and write the steps as SQL that --apply takes
    #[arg(long, value_name = "FILE", value_parser = new_file, help_heading = "Review")]
    pub save_plan: Option<PathBuf>,
    /// Run a saved plan, a schema file or a folder of them, all or nothing
    #[arg(long, value_name = "FILE", value_parser = file_or_folder, help_heading = "Review")]
    #[arg(conflicts_with_all = ["command", "file", "save_plan", "into"])]
    pub apply: Option<PathBuf>,
    /// With --apply: first write the SQL that takes every table back
    #[arg(long, value_name = "FILE", value_parser = new_file, help_heading = "Review")]
    #[arg(requires = "apply", conflicts_with_all = ["dry_run", "check", "command", "file", "save_plan", "into"])]
    pub save_undo: Option<PathBuf>,
    /// As --dry-run, and write a migration file for each table that differs
    #[arg(long, value_name = "FOLDER", help_heading = "Review")]
    pub into: Option<String>,
    /// Block steps with these hazards, and exit 4 from a dry run if any step cannot run; `blocked` asks for just that
    #[arg(long, value_name = "NAME,..", value_delimiter = ',', value_parser = hazard, help_heading = "Review")]
    pub deny: Vec<Denied>,
    /// With --check: exit 3 for a table that is not stated, in a namespace that is used
    #[arg(long, requires = "check", help_heading = "Review")]
    pub unmanaged: bool,

    /// The folder or URL of a filesystem catalog [default: ./warehouse]
    #[arg(short, long, value_name = "LOCATION", help_heading = "Catalog")]
    pub warehouse: Option<String>,
    /// A catalog or storage property; type is filesystem, rest, sql, glue or hive
    #[arg(short = 'P', long, value_name = "KEY=VALUE", help_heading = "Catalog")]
    property: Vec<String>,
    /// The catalog's name, also in .pyiceberg.yaml and PYICEBERG_CATALOG__*
    #[arg(long, value_name = "NAME", default_value = super::setup::DEFAULT_CATALOG, help_heading = "Catalog")]
    pub catalog: String,
    /// Where bare table names resolve
    #[arg(long, value_name = "NAME", default_value = "default", help_heading = "Catalog")]
    pub namespace: String,
    /// Resolve OLD.t as NEW.t
    #[arg(long, value_name = "OLD=NEW", value_parser = mapping, help_heading = "Catalog")]
    pub map_namespace: Vec<(String, String)>,
    /// Redirect stored locations on access; the first match wins
    #[arg(long, value_name = "OLD=NEW", help_heading = "Catalog")]
    rebase: Vec<String>,

    /// How to print rows; markdown is one report of the whole run
    #[arg(long, value_enum, ignore_case = true, default_value = "automatic", help_heading = "Output")]
    pub format: Format,
    /// Give every plan the verbose columns, and make one CSV or JSON document of them
    #[arg(long, help_heading = "Output")]
    pub verbose: bool,
    /// The most rows a query's table shows, or inf
    #[arg(long, value_name = "ROWS", default_value = "40", help_heading = "Output")]
    pub maxrows: MaxRows,
    /// Leave out row counts, timings and progress
    #[arg(short, long, help_heading = "Output")]
    pub quiet: bool,
    /// Highlight SQL at the prompt
    #[arg(long, help_heading = "Output")]
    pub color: bool,

    /// Work in this folder
    #[arg(short = 'p', long, value_name = "FOLDER", value_parser = folder, help_heading = "Queries")]
    pub data_path: Option<PathBuf>,
    /// Rows in each batch
    #[arg(short, long, value_name = "ROWS", help_heading = "Queries")]
    pub batch_size: Option<NonZeroUsize>,
    /// The memory that queries may use, such as 10g
    #[arg(short, long, value_name = "SIZE", value_parser = size, help_heading = "Queries")]
    pub memory_limit: Option<usize>,
    /// How queries share that memory: greedy or fair
    #[arg(long, value_name = "TYPE", default_value = "greedy", help_heading = "Queries")]
    pub mem_pool_type: PoolType,
    /// How many users of memory to name when it runs out
    #[arg(long, value_name = "COUNT", default_value = "3", help_heading = "Queries")]
    pub top_memory_consumers: usize,
    /// The disk space that queries may spill to, such as 10g
    #[arg(short, long, value_name = "SIZE", value_parser = size, help_heading = "Queries")]
    pub disk_limit: Option<usize>,
    /// Report queries' object store requests: disabled, summary or trace
    #[arg(long, value_name = "MODE", default_value = "disabled", help_heading = "Queries")]
    pub object_store_profiling: InstrumentedObjectStoreMode,

    /// Values that follow no flag.
    #[arg(hide = true)]
    stray: Vec<OsString>,
}

/// The files that one value of `-f` stands for.
#[derive(Clone)]
pub(super) struct Files {
    pub paths: Vec<PathBuf>,
    pub is_folder: bool,
}

/// One name in `--deny`. `blocked` is no hazard.
#[derive(Clone)]
pub(super) struct Denied(pub Option<Hazard>);

impl Args {
    pub fn read(args: impl IntoIterator<Item = OsString>) -> Result<Self, clap::Error> {
        let args = Self::try_parse_from(args)?;
        // Checked here, because clap's own errors repeat the value, which may be a secret.
        let message = if args.properties().count() < args.property.len() {
            "--property takes KEY=VALUE, as in -P type=rest"
        } else if args.rebases().count() < args.rebase.len() {
            "--rebase takes OLD=NEW, as in --rebase s3://lake/warehouse=./copy"
        } else if args.overwrites_input() {
            "--save-plan and --save-undo must name a file that the run does not read"
        } else if !args.stray.is_empty() {
            "an argument follows no flag. Put files after -f and SQL after -c, and quote what has spaces"
        } else {
            return Ok(args);
        };
        Err(Self::command().error(ErrorKind::ValueValidation, message))
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run || self.check || self.save_plan.is_some() || self.into.is_some()
    }

    pub fn needs_whole_run(&self) -> bool {
        let has_file = self.save_plan.is_some() || self.into.is_some();
        has_file || self.unmanaged || !self.deny.is_empty() || self.format == Format::Markdown
    }

    fn overwrites_input(&self) -> bool {
        let applied = self.apply.iter().flat_map(|path| sql_files(path).unwrap_or_default());
        let mut inputs = self.file.iter().flat_map(|files| files.paths.clone()).chain(self.rc.clone()).chain(applied);
        let output = self.save_plan.as_ref().or(self.save_undo.as_ref()).and_then(|path| path.canonicalize().ok());
        output.is_some() && inputs.any(|input| input.canonicalize().ok() == output)
    }

    pub fn properties(&self) -> impl Iterator<Item = (&str, &str)> {
        pairs(&self.property)
    }

    pub fn rebases(&self) -> impl Iterator<Item = (&str, &str)> {
        pairs(&self.rebase)
    }
}

pub(super) fn pairs(values: &[String]) -> impl Iterator<Item = (&str, &str)> {
    let pairs = values.iter().filter_map(|value| value.split_once('='));
    pairs.map(|(key, value)| (key.trim(), value)).filter(|(key, _)| !key.is_empty())
}

fn statements(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is empty") } else { Ok(text.into()) }
}

fn file(path: &str) -> Result<PathBuf, String> {
    match std::fs::metadata(path) {
        Ok(found) if found.is_dir() => Err("it is a folder".into()),
        Ok(_) => Ok(path.into()),
        Err(error) => Err(error.to_string()),
    }
}

fn files(path: &str) -> Result<Files, String> {
    let paths = sql_files(path.as_ref()).map_err(|error| error.to_string())?;
    Ok(Files { paths, is_folder: std::path::Path::new(path).is_dir() })
}

fn file_or_folder(path: &str) -> Result<PathBuf, String> {
    files(path).map(|_| path.into())
}

/// The absolute path of a file to write, since `--data-path` changes the folder before it is written.
fn new_file(path: &str) -> Result<PathBuf, String> {
    match std::path::absolute(path).map_err(|error| error.to_string())? {
        path if path.is_dir() => Err("it is a folder".into()),
        path if !path.parent().is_some_and(|folder| folder.is_dir()) => Err("its folder does not exist".into()),
        path => Ok(path),
    }
}

fn hazard(name: &str) -> Result<Denied, String> {
    match name.trim() {
        name if name.eq_ignore_ascii_case("blocked") => Ok(Denied(None)),
        name => name.parse().map(|hazard| Denied(Some(hazard))).map_err(|error: crate::Error| error.to_string()),
    }
}

fn mapping(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(old, new)| table_name(old).is_ok() && table_name(new).is_ok());
    pair.map(|(old, new)| (old.into(), new.into()))
        .ok_or("expected two namespaces as SQL spells them, as in shop=shop_staging")
}

fn folder(path: &str) -> Result<PathBuf, &'static str> {
    let path = PathBuf::from(path);
    if path.is_dir() { Ok(path) } else { Err("there is no such folder") }
}

fn size(text: &str) -> Result<usize, &'static str> {
    let lower = text.to_lowercase();
    let digits = lower.trim_end_matches(char::is_alphabetic);
    let unit = &lower[digits.len()..];
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == unit.strip_suffix('b').unwrap_or(unit));
    let bytes = || digits.parse::<usize>().ok()?.checked_mul(1024usize.checked_pow(power?.try_into().ok()?)?);
    bytes().ok_or("expected a whole number of b, k, m, g or t, such as 10g")
}

#[cfg(test)]
mod tests {
    use super::size;

    #[test]
    fn sizes_count_in_powers_of_1024() {
        assert_eq!(["5", "5b", "4k", "4KB", "3g"].map(size), [5, 5, 4096, 4096, 3 << 30].map(Ok));
        assert!(["", "g", "-1", "1.5g", "1x", "99999999999t"].iter().all(|text| size(text).is_err()));
    }
}
