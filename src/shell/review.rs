//! The flags for reviewing and applying, which act around the statements of a run.

use std::path::Path;

use super::args::Args;
use super::runner::{Shell, Stop};
use super::{CANNOT_RUN, DIFFERS, FAILED};
use crate::{Changeset, Error, SqlFile};

/// `--apply`: plans the files in a dry run and, unless that is all that was asked for, commits them.
pub(super) async fn apply(shell: &mut Shell, files: &[SqlFile], undo: Option<&Path>) -> Result<(), Stop> {
    let _busy = shell.interrupts.busy();
    let progress = shell.progress.start();
    let session = shell.session.clone();
    let is_dry = shell.is_dry_run();
    let planning = async { if is_dry { session.plan(files).await } else { session.rehearse(files).await } };
    let planned = shell.interrupts.cut_short(planning).await.ok_or(Error::Interrupted)??;
    drop(progress);
    if is_dry {
        return show(shell, planned);
    }
    if !planned.can_run() {
        show(shell, planned.clone())?;
    }
    if let Some(path) = undo {
        for warning in planned.save_undo(path)?.iter() {
            say!("{}: {warning}", path.display());
        }
    }
    let progress = shell.progress.start();
    let applied = session.apply_until(&planned, shell.interrupts.pressed()).await;
    drop(progress);
    match applied {
        Ok(applied) => show(shell, applied)?,
        Err(error) if shell.interrupts.was_pressed() => return Err(Stop::Interrupted(error.to_string())),
        Err(error) => {
            shell.run.note_refusal(&error);
            return Err(error.into());
        }
    }
    if !shell.output.quiet {
        say!("{} changed.", tables(shell.changed.len()));
    }
    Ok(())
}

fn show(shell: &mut Shell, run: Changeset) -> Result<(), Stop> {
    for notice in run.notices() {
        say!("{notice}");
    }
    shell.note_changes(run.plans());
    let options = shell.session.context().state_ref().read().config_options().format.clone();
    shell.output.print_run(run.plans(), &options)?;
    shell.run = run;
    Ok(())
}

/// Writes the files and the report that the flags ask for, and gives the exit code of a run that has `ended` so.
pub(super) async fn conclude(shell: &mut Shell, args: &Args, ended: Result<(), Stop>) -> Result<u8, Stop> {
    let code = match ended {
        Ok(()) | Err(Stop::Quit) => finish(shell, args).await,
        Err(stop) => Err(stop),
    };
    if let Err(Stop::Failed(message) | Stop::Interrupted(message)) = &code {
        shell.run.failures.push(message.clone());
    }
    shell.output.print_held()?;
    shell.output.print_report(&shell.run)?;
    code
}

async fn finish(shell: &mut Shell, args: &Args) -> Result<u8, Stop> {
    if args.unmanaged {
        shell.run.unmanaged = shell.session.unmanaged(&shell.run).await?;
        shell.output.print_unmanaged(&shell.run.unmanaged)?;
    }
    if !shell.run.failures.is_empty() {
        say!("{} could not be read. Any others were checked.", tables(shell.run.failures.len()));
        return Ok(FAILED);
    }
    let refused = shell.run.plans().iter().flat_map(|plan| &plan.steps).filter(|row| !row.can_run()).count();
    if refused > 0 && (args.save_plan.is_some() || !args.deny.is_empty()) {
        let outcome = if args.save_plan.is_some() || args.into.is_some() { ", so no file was written" } else { "" };
        say!("{refused} step{} cannot run{outcome}.", if refused == 1 { "" } else { "s" });
        return Ok(CANNOT_RUN);
    }
    let mut written = vec![];
    if let Some(path) = &args.save_plan {
        shell.run.save(path)?;
        written.push(path.display().to_string());
    }
    if let Some(folder) = &args.into {
        let (files, notices) = shell.session.write_migrations(&shell.run, folder).await?;
        for notice in &notices {
            say!("{notice}");
        }
        written.extend(files);
    }
    if shell.is_dry_run() && !shell.output.quiet {
        let nothing = if written.is_empty() { " Nothing was written." } else { "" };
        if !shell.changed.is_empty() {
            say!("{} would change.{nothing}", tables(shell.changed.len()));
        }
        for file in &written {
            say!("Wrote {file}.");
        }
    }
    let differs = !shell.changed.is_empty() || !shell.run.unmanaged.is_empty();
    Ok(if args.check && differs { DIFFERS } else { 0 })
}

fn tables(count: usize) -> String {
    format!("{count} table{}", if count == 1 { "" } else { "s" })
}
