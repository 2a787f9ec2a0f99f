//! The backslash commands of `datafusion-cli`.

use std::path::Path;

use clap::ValueEnum;
use datafusion::execution::FunctionRegistry;
use datafusion::prelude::SessionContext;
use datafusion_cli::command::Command;
use datafusion_cli::functions::Function;
use datafusion_cli::print_format::PrintFormat;
use itertools::Itertools;

use super::runner::{Shell, Stop};
use super::script::Script;

const EXACT: &str = "--exact";

const COMMANDS: &str = "\
\\d                       list tables
\\d NAME                  describe a table and its layout
\\dump [--exact] [NAME]   print the catalog, a namespace or a table as a schema file
\\h                       show the statements that change a table
\\h NAME                  explain a function, or one of DataFusion's statements
\\i FILE                  run a file
\\pset format [FORMAT]    show or set the format: table, csv, tsv, json, nd-json or automatic
\\quiet [true|false]      show or set whether row counts and timings are left out
\\object_store_profiling [disabled|summary|trace]
                         show or set how queries' requests are reported
\\?                       show this list
\\q                       quit
";

const STATEMENTS: &str = "\
ALTER TABLE name EVOLVE TO target clause..
CREATE [OR EVOLVE] TABLE name target clause..
ALTER TABLE name step, ..                     ADD, DROP, RENAME, RESTORE and ALTER COLUMN, as in Spark
ALTER TABLE name RENAME TO name
EXPLAIN MIGRATION [VERBOSE] statement [INTO 'folder/']
MIGRATE UP FROM 'folder' [TO '0007']
MIGRATE DOWN FROM 'folder' TO '0006'
SHOW MIGRATIONS FROM 'folder'
SHOW CREATE TABLE name | SHOW TBLPROPERTIES name | DESCRIBE TABLE name
SHOW CATALOGS | SHOW SCHEMAS | SHOW TABLES IN schema | SHOW VIEWS [IN schema] | USE schema

target   (name type [NOT NULL] [DEFAULT value] [COMMENT 'text'] [RENAMED FROM name | RESTORED], ..)
         LIKE table | SCHEMA ID n | SCHEMA OF table | SCHEMA OF (query) | SCHEMA OF 'file'
clause   PARTITIONED BY (..) | SORTED BY (..) | TBLPROPERTIES (..) | RENAME (path TO name, ..)
         KEEP OTHER COLUMNS | DROP OTHER PROPERTIES | ALLOW (hazard, ..) | EXPECT VERSION '..'

SELECT .. FROM explain_migration('statement') | evolve_table('statement') | schema_history('name')
SELECT .. FROM conversion_report('statement') | table_history('name')
SELECT table_version('name')

Everything else is DataFusion's SQL. Try \\h select, or \\h and a function's name.
";

pub(super) async fn execute(shell: &mut Shell, line: &str) -> Result<(), Stop> {
    let line = line.trim().trim_end_matches(';').trim_start_matches('\\');
    let (word, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let unknown = |()| Stop::Failed(format!("\\{word} is not a command, or takes other arguments. \\? lists them."));
    if word == "dump" {
        return dump(shell, argument.trim()).await;
    }
    let output = &mut shell.output;
    match format!("{word} {}", argument.trim()).trim_end().parse().map_err(unknown)? {
        Command::Quit => return Err(Stop::Quit),
        Command::Help => output.write(COMMANDS)?,
        Command::ListFunctions => output.write(STATEMENTS)?,
        Command::SearchFunctions(name) => output.write(help(shell.session.context(), &name)? + "\n")?,
        Command::ListTables => shell.include(Script::typed("SHOW TABLES")).await?,
        Command::DescribeTableStmt(name) => describe(shell, &name).await?,
        Command::Include(None) => return Err(Stop::Failed("\\i needs the name of a file.".into())),
        Command::Include(Some(path)) => shell.include(Script::read(Path::new(path.trim_matches(['\'', '"'])))?).await?,
        Command::QuietMode(Some(quiet)) => output.quiet = quiet,
        Command::QuietMode(None) => say!("Quiet mode is {}.", output.quiet),
        Command::OutputFormat(setting) => {
            match setting.as_deref().unwrap_or("format").split_whitespace().collect_vec()[..] {
                ["format"] => {}
                ["format", name] => output.format = format(name)?,
                _ => return Err(unknown(())),
            }
            if setting.is_none_or(|setting| setting == "format") || !output.quiet {
                say!("Output format is {:?}.", output.format);
            }
        }
        Command::ObjectStoreProfileMode(mode) => {
            if let Some(mode) = mode {
                output.stores.set_instrument_mode(mode.parse().map_err(|_| unknown(()))?);
            }
            say!("Object store profiling is {}.", output.stores.instrument_mode());
        }
    }
    Ok(())
}

async fn dump(shell: &mut Shell, arguments: &str) -> Result<(), Stop> {
    let name = arguments.strip_prefix(EXACT).or(arguments.strip_suffix(EXACT));
    let dumped = shell.session.dump_with(name.unwrap_or(arguments).trim(), name.is_some());
    if name.unwrap_or(arguments).trim().starts_with('-') {
        return Err(Stop::Failed(format!("\\dump has one option, {EXACT}.")));
    }
    let (file, failures) = shell.interrupts.cut_short(dumped).await.ok_or_else(Stop::interrupted)??;
    if file.is_empty() {
        say!("The catalog has no schema. Is it the right one? A warehouse is the folder above its schemas' folders.");
    }
    shell.output.write(file)?;
    for failure in failures {
        shell.go_on_after(failure.into());
    }
    Ok(())
}

/// An Iceberg table's columns, and then its layout. DataFusion describes anything else.
async fn describe(shell: &mut Shell, name: &str) -> Result<(), Stop> {
    let found = shell.interrupts.cut_short(shell.session.definition(name)).await.ok_or_else(Stop::interrupted)?;
    let Ok(definition) = found else { return shell.include(Script::typed(&format!("DESCRIBE {name}"))).await };
    let quiet = std::mem::replace(&mut shell.output.quiet, true);
    let described = shell.include(Script::typed(&format!("DESCRIBE TABLE {name}"))).await;
    shell.output.quiet = quiet;
    described?;
    let partitioning = definition.live_partitioning().map(|field| definition.term(&field.transform, field.source_id));
    let layout = [
        ("Primary key", definition.key().iter().join(", ")),
        ("Partitioned by", partitioning.format(", ").to_string()),
        ("Sorted by", definition.sort_terms().iter().join(", ")),
        ("Format version", definition.format_version.to_string()),
    ];
    for (label, value) in layout.iter().filter(|(_, value)| !value.is_empty()) {
        if shell.output.is_table() {
            shell.output.write(format!("{label}: {value}\n"))?
        } else {
            say!("{label}: {value}")
        }
    }
    Ok(())
}

fn format(name: &str) -> Result<PrintFormat, Stop> {
    name.parse().map_err(|_| {
        let known = PrintFormat::value_variants().iter().filter_map(ValueEnum::to_possible_value);
        Stop::Failed(format!(
            "{name} is not a format. Use {}.",
            known.map(|value| value.get_name().to_owned()).join(", ")
        ))
    })
}

fn help(context: &SessionContext, name: &str) -> Result<String, Stop> {
    let lower = name.to_lowercase();
    let function = (context.udf(&lower).ok().and_then(|function| function.documentation().cloned()))
        .or_else(|| context.udaf(&lower).ok()?.documentation().cloned())
        .or_else(|| context.udwf(&lower).ok()?.documentation().cloned());
    let mut our_words = STATEMENTS.split(|c: char| !c.is_alphabetic() && c != '_');
    let is_ours = our_words.any(|word| name.split(' ').next().is_some_and(|first| first.eq_ignore_ascii_case(word)));
    let statement = || Some(name.parse::<Function>().ok()?.function_details().ok()?.trim().to_owned());
    (function.map(|function| format!("{}\n\n{}", function.syntax_example, function.description)))
        .or_else(statement)
        .or_else(|| is_ours.then(|| STATEMENTS.trim_end().into()))
        .ok_or_else(|| Stop::Failed(format!("There is no help on {name}. SHOW FUNCTIONS lists the functions.")))
}
