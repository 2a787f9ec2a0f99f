//! Queries on a run's table, and what the model says they return.

use itertools::Itertools;
use rand::prelude::*;
use serde_json::Value;

use super::filter::Filter;
use super::run::{Audience, Run};
use super::table::Cell;
use crate::lake::compare_rows;

impl Run {
    /// All rows, or random fields of the rows that pass a random filter: the SQL and its result.
    pub fn query(&mut self, is_random: bool) -> (String, Vec<Value>) {
        let Self { root, rng, rows, name, audience, .. } = self;
        let routes = root.single_routes();
        // Java's filters overlook initial defaults, and it takes a struct for null if a file lacks the fields asked for.
        let suits_java = |route: &[usize]| root.at(route).is_primitive() && root.at(route).default.is_none();
        let routes = routes.into_iter().filter(|route| *audience == Audience::Ours || suits_java(route)).collect_vec();
        if !is_random || routes.is_empty() {
            return (format!("SELECT * FROM {name}"), rows.iter().map(|row| root.json(row)).collect());
        }
        let filter = Filter::random(rng, root, &routes, 0);
        let count = rng.random_range(1..4);
        let routes = routes.into_iter().choose_multiple(rng, count);
        let columns =
            routes.iter().enumerate().map(|(at, route)| format!("t.{} AS x{at}", root.path(route))).join(", ");
        let project = |row: &Cell| {
            routes
                .iter()
                .enumerate()
                .map(|(at, route)| (format!("x{at}"), root.at(route).json(row.at(route))))
                .collect()
        };
        let expected = rows.iter().filter(|row| filter.test(row) == Some(true)).map(project).collect();
        (format!("SELECT {columns} FROM {name} t WHERE {}", filter.sql(root, "t.")), expected)
    }

    pub async fn check_all(&mut self) {
        let (sql, expected) = self.query(false);
        self.check(&sql, &expected).await;
    }

    pub async fn check(&self, sql: &str, expected: &[Value]) {
        if let Err(fault) = compare_rows(&self.lake.json(sql).await, expected) {
            panic!("{};\n{sql}\n{fault}", self.log.join(";\n"));
        }
    }
}
