//! The values of `--format`.

use clap::ValueEnum;
use datafusion_cli::print_format::PrintFormat;

/// The formats of `datafusion-cli`, and one for a whole run.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum Format {
    Csv,
    Tsv,
    Table,
    Json,
    NdJson,
    Automatic,
    Markdown,
}

impl Format {
    pub fn of_rows(self) -> PrintFormat {
        match self {
            Self::Csv => PrintFormat::Csv,
            Self::Tsv => PrintFormat::Tsv,
            Self::Table | Self::Markdown => PrintFormat::Table,
            Self::Json => PrintFormat::Json,
            Self::NdJson => PrintFormat::NdJson,
            Self::Automatic => PrintFormat::Automatic,
        }
    }
}
