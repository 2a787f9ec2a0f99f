//! Several writers run a statement each on one table, through a faulty network and beside another engine. Afterwards
//! the table must be whole, and agree with what each writer was told.
//!
//! | to add | add a row to |
//! |---|---|
//! | a statement of ours | `statements::STATEMENTS`, or `rewrites::REWRITES` |
//! | something that the other engine does | `other_engine::OPERATIONS` |
//! | a fault | `faults::FAULTS` |
//! | a rule that must hold afterwards | `checks::CHECKS` |
//!
//! What a schedule starts from is in `setup`.

mod checks;
mod faults;
mod history;
mod metastore;
mod network;
mod other_engine;
mod requests;
mod rewrites;
mod schedule;
mod setup;
mod statements;
mod tables;
mod world;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Mutex;

use itertools::Itertools;

use checks::EVENTS;
use faults::{FAULTS, Fault};
use history::Outcome;
use other_engine::OPERATIONS;
use schedule::{Report, Runner};

use crate::support::seeds;

#[derive(Default)]
struct Totals {
    schedules: usize,
    faults: Vec<Fault>,
    outcomes: BTreeMap<Outcome, usize>,
    /// The number of schedules with each event.
    events: BTreeMap<&'static str, usize>,
    /// The seeds that broke each rule.
    failed_seeds: BTreeMap<&'static str, Vec<u64>>,
    /// The story of each failed schedule, by seed.
    failures: BTreeMap<u64, String>,
}

impl Totals {
    fn add(&mut self, seed: u64, report: Report) {
        self.schedules += 1;
        self.faults.extend(report.faults);
        for event in report.events {
            *self.events.entry(event).or_default() += 1;
        }
        for outcome in report.outcomes {
            *self.outcomes.entry(outcome).or_default() += 1;
        }
        for rule in &report.broken_rules {
            self.failed_seeds.entry(rule).or_default().push(seed);
        }
        if !report.broken_rules.is_empty() {
            self.failures.insert(seed, report.story);
        }
    }

    fn print(&self) {
        let Self { schedules, faults, outcomes, events, failures, .. } = self;
        println!(
            "{schedules} schedules, {} faults, {outcomes:?}, {} failed\n  {events:?}",
            faults.len(),
            failures.len()
        );
        for (rule, seeds) in &self.failed_seeds {
            println!("  {} broke \"{rule}\": {}", seeds.len(), seeds.iter().sorted().take(20).format(" "));
        }
    }

    /// A simulation in which nothing goes wrong, or everything does, would pass and prove nothing.
    fn assert_is_demanding(&self) {
        let count = |outcome| self.outcomes.get(&outcome).copied().unwrap_or(0);
        assert!(count(Outcome::Failed) > 0 && count(Outcome::Unknown) > 0, "the faults are too mild");
        assert!(count(Outcome::Committed) > 5 * count(Outcome::Unknown), "too few outcomes are known");
        let occurred: HashSet<_> = self.faults.iter().collect();
        for row in FAULTS {
            assert!(occurred.contains(&row.fault), "{:?} never occurred", row.fault);
        }
    }

    /// Some events are too rare for a short run.
    fn assert_has_every_event(&self) {
        for event in OPERATIONS.iter().map(|it| it.name).chain(EVENTS.iter().map(|(name, _)| *name)) {
            assert!(self.events.contains_key(event), "never occurred: {event}");
        }
    }
}

/// Runs the schedules on every core.
fn simulate(seeds: Range<u64>) {
    let seeds = Mutex::new(seeds);
    let next_seed = || seeds.lock().unwrap().next();
    let totals = Mutex::new(Totals::default());
    let work = || {
        let runner = Runner::new();
        while let Some(seed) = next_seed() {
            let report = runner.run(seed);
            let mut totals = totals.lock().unwrap();
            totals.add(seed, report);
            if totals.schedules.is_multiple_of(1000) {
                totals.print();
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(work);
        }
    });
    let totals = totals.into_inner().unwrap();
    totals.print();
    assert!(totals.failures.is_empty(), "{}", totals.failures.values().take(3).join("\n\n"));
    if totals.schedules >= 200 {
        totals.assert_is_demanding();
    }
    if totals.schedules >= 500 {
        totals.assert_has_every_event();
    }
}

#[test]
fn faults_lose_no_commit_and_repeat_none() {
    simulate(seeds(0..200));
}

#[test]
#[ignore = "takes minutes"]
fn many_schedules() {
    simulate(seeds(200..700));
}

#[test]
fn a_seed_repeats_its_schedule() {
    let runner = Runner::new();
    for seed in 0..16 {
        let (first, again) = (runner.run(seed), runner.run(seed));
        assert_eq!((first.outcomes, first.faults), (again.outcomes, again.faults), "seed {seed}");
    }
}
