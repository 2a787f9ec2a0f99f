//! Writes the text of a migration file.

use std::fmt;

use itertools::Itertools;

use super::Version;
use crate::error::{Result, invalid};
use crate::evolve::diff::diff;
use crate::evolve::model::{Allowance, Definition, Hazard, Plan, PlannedStep, Step, Target, quote};
use crate::evolve::syntax::{Direction, render, table_name, unquote};
use crate::table::io::FileAccess;

/// The most characters of a description that go into a file's name.
const NAME_LENGTH: usize = 50;

/// A migration file that is yet to be written. It displays as the file's text.
///
/// ```
/// use datafusion_evolve::{Migration, Step};
///
/// let migration = Migration::new("0007", "track unit prices", "orders", Step::parse("RENAME COLUMN price TO unit_price")?)?
///     .with_down(Step::parse("RENAME COLUMN unit_price TO price")?)?;
/// assert_eq!(migration.file_name(), "0007_track_unit_prices.sql");
/// assert!(migration.to_string().ends_with("-- migrate:down\nALTER TABLE orders\n  RENAME COLUMN unit_price TO price;\n"));
/// # Ok::<(), datafusion_evolve::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Migration {
    version: Version,
    description: String,
    table: String,
    up: Section,
    down: Section,
}

/// One direction of a file.
#[derive(Clone, Debug, Default)]
struct Section {
    steps: Vec<Step>,
    allow: Vec<Allowance>,
    /// The hazards that `MIGRATE DOWN` must allow besides the drops, which the steps themselves show.
    needs: Vec<Hazard>,
    /// The reasons why it cannot run.
    obstacles: Vec<String>,
}

impl Migration {
    /// A migration whose up is these steps, and whose down raises until [`Migration::with_down`] gives it some.
    ///
    /// `version` has four digits. `table` is a name as SQL spells it.
    pub fn new(version: &str, description: &str, table: &str, up: impl IntoIterator<Item = Step>) -> Result<Self> {
        Ok(Self {
            version: Version::of_migration(version)?,
            description: description.into(),
            table: render::table(&table_name(table)?),
            up: Section::new(up)?,
            down: Section { obstacles: vec!["This migration has no down.".into()], ..Section::default() },
        })
    }

    /// Sets the steps that undo it.
    pub fn with_down(self, down: impl IntoIterator<Item = Step>) -> Result<Self> {
        Ok(Self { down: Section::new(down)?, ..self })
    }

    /// A migration whose up is the plan's steps, and whose down undoes them in reverse. A direction that cannot run
    /// raises, and keeps its steps as comments.
    pub fn from_plan(version: &str, description: &str, table: &str, plan: &Plan) -> Result<Self> {
        let mut migration = Self::new(version, description, table, plan.steps.iter().map(|row| row.step.clone()))?;
        migration.up.allow = Section::hazards_to_allow(plan).into_iter().map(Allowance::everywhere).collect();
        migration.up.obstacles.extend(plan.steps.iter().filter(|row| !row.can_run()).map(obstacle));
        let irreversible = plan.steps.iter().filter(|row| row.undo.is_none());
        migration.down = Section {
            steps: plan.steps.iter().rev().flat_map(reverse).collect(),
            obstacles: irreversible.map(|row| format!("{} cannot be undone.", subject(row))).collect(),
            ..Section::default()
        };
        // A catch-up leaves nothing to undo, and a direction needs a step.
        if migration.down.steps.is_empty() && migration.down.obstacles.is_empty() {
            migration.down.steps.push(Step::CatchUp { using: vec![] });
        }
        Ok(migration)
    }

    /// Keeps what the author allowed, which other environments may need even if this one does not, and plans the down
    /// on what the up makes of `table`.
    pub(crate) fn adapt(&mut self, allow: &[Allowance], table: Option<&Definition>) {
        self.up.allow = allow.iter().filter(|entry| Section::needs_allow(&entry.hazard)).cloned().collect();
        if let Some(before) = table
            && self.down.obstacles.is_empty()
            && let Ok(after) = before.apply(&self.up.steps)
            && let Err(error) = self.down.prove(&after, before)
        {
            self.down.obstacles.push(error.to_string());
        }
    }

    /// Each direction that cannot run, and why.
    pub(crate) fn raises(&self) -> impl Iterator<Item = (Direction, String)> {
        let sections = [(Direction::Up, &self.up), (Direction::Down, &self.down)].into_iter();
        sections.map(|(direction, section)| (direction, section.obstacles.join(" "))).filter(|(_, why)| !why.is_empty())
    }

    /// The version and the description's words, as in `0007_track_unit_prices.sql`.
    pub fn file_name(&self) -> String {
        let words = self.description.to_lowercase();
        let words = words.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).join("_");
        let stem: String = format!("{}_{words}", self.version).chars().take(5 + NAME_LENGTH).collect();
        format!("{}.sql", stem.trim_end_matches('_'))
    }

    /// Creates the file in `folder`, and returns its absolute location.
    /// Fails with [`AlreadyExists`](crate::Error::AlreadyExists) if a file there has its version.
    pub async fn write(&self, files: &FileAccess, folder: &str) -> Result<String> {
        super::Folder::at(folder).create(files, &self.file_name(), self.version, self.to_string()).await
    }
}

impl Section {
    fn new(steps: impl IntoIterator<Item = Step>) -> Result<Self> {
        let steps: Vec<_> = steps.into_iter().collect();
        if steps.is_empty() {
            invalid!("A migration needs at least one step in each direction.");
        }
        if steps.len() > 1 && steps.iter().any(|step| matches!(step, Step::CreateTable(_) | Step::DropTable)) {
            invalid!("Creating or dropping a table must be the only step of its direction.");
        }
        let obstacles = steps.iter().filter_map(|step| match step {
            Step::RestoreColumn { path, field_id: Some(_), .. } => {
                Some(format!("restore_column {path}: it takes a field ID, and IDs differ between environments."))
            }
            _ => None,
        });
        Ok(Self { obstacles: obstacles.collect(), steps, ..Self::default() })
    }

    /// Whether a typed step with this hazard needs `ALLOW`. A typed drop is its own consent.
    fn needs_allow(hazard: &Hazard) -> bool {
        hazard.needs_allow() && !matches!(hazard, Hazard::DropColumn | Hazard::DropTable)
    }

    /// Makes sure that the steps take a table from `from` to `to`, and notes what stands in their way.
    fn prove(&mut self, from: &Definition, to: &Definition) -> Result<()> {
        let is_reached =
            |end: Definition| end.schema == to.schema && Target::from(&end).properties == Target::from(to).properties;
        // A column that is changed and then dropped in one commit comes back unchanged, so reversing is not enough.
        if !from.apply(&self.steps).is_ok_and(is_reached) {
            let columns = to.schema.columns.clone();
            let target = Target { columns, by_field_id: true, ..Target::from(to) }.drop_other_properties(true);
            *self = Self::new(from.plan(&diff(from, &target)?)?.steps.into_iter().map(|row| row.step))?;
        }
        let plan = from.plan(&self.steps)?;
        self.needs = Self::hazards_to_allow(&plan);
        self.obstacles.extend(plan.steps.iter().filter(|row| !row.can_run()).map(obstacle));
        Ok(())
    }

    fn hazards_to_allow(plan: &Plan) -> Vec<Hazard> {
        let hazards = plan.steps.iter().filter(|row| row.can_run()).flat_map(|row| &row.hazards);
        hazards.copied().filter(Self::needs_allow).sorted().dedup().collect()
    }

    fn write(&self, f: &mut fmt::Formatter, direction: Direction, table: &str) -> fmt::Result {
        writeln!(f, "\n-- migrate:{}", direction.name())?;
        let mut sql = render::statement(table, &self.steps);
        if !self.allow.is_empty() {
            sql = format!("{sql}\n{}", render::allow(&self.allow));
        }
        if !self.obstacles.is_empty() {
            writeln!(f, "RAISE {};", quote(&self.obstacles.join(" ")))?;
            let mut lines = sql.lines().map(|line| format!("-- {line}"));
            return if self.steps.is_empty() { Ok(()) } else { writeln!(f, "{};", lines.join("\n")) };
        }
        if !self.needs.is_empty() {
            writeln!(f, "-- MIGRATE DOWN must allow {}.", self.needs.iter().map(|hazard| hazard.name()).join(" and "))?;
        }
        writeln!(f, "{sql};")
    }
}

impl fmt::Display for Migration {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = &self.description;
        let literal = quote(&self.description);
        let reads_back =
            literal.starts_with('\'') && text.trim() == text && !text.is_empty() && unquote(text).is_none();
        writeln!(f, "-- {}: {}", self.version, if reads_back { text } else { &literal })?;
        writeln!(f, "-- Generated. Read every step before you run it.")?;
        self.up.write(f, Direction::Up, &self.table)?;
        self.down.write(f, Direction::Down, &self.table)
    }
}

/// The step's undo or, if it has none, the step that its author would wish for.
fn reverse(row: &PlannedStep) -> Vec<Step> {
    let wished = || match (&row.step, row.old_value.as_deref()?) {
        (Step::UpgradeFormat(_), old) => Some(vec![Step::UpgradeFormat(old.parse().ok()?)]),
        (Step::ChangeType { path, .. }, old) => Step::parse(&format!("ALTER COLUMN {path} TYPE {old}")).ok(),
        _ => None,
    };
    row.undo.clone().or_else(wished).unwrap_or_default()
}

fn subject(row: &PlannedStep) -> String {
    [Some(row.step.op()), row.name.as_deref()].into_iter().flatten().join(" ")
}

/// A step that cannot run, with its fix.
pub(crate) fn obstacle(row: &PlannedStep) -> String {
    format!("{}: {}", subject(row), row.note.as_deref().unwrap_or_default())
}
