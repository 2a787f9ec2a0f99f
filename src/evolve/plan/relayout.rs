//! Moving old data into the table's layout.

use super::draft::Draft;
use super::row::Row;
use crate::error::{Result, invalid};
use crate::evolve::model::{Expression, Relayout, Step, Transform};

impl Draft<'_> {
    pub(super) fn rewrite_data(&mut self, filter: Option<&Expression>, is_conditional: bool) -> Result<Row> {
        if self.relayout.is_some() {
            invalid!("REWRITE DATA is given twice. Keep one, and join the conditions with OR.");
        }
        self.relayout = Some(Relayout { step: self.rows.len(), filter: filter.cloned(), is_conditional });
        let step = Step::RewriteData { filter: filter.cloned() };
        let mut row = Row::new(step).values(None, filter.map(Expression::to_string)).undone_by([]);
        if let Some(field) = self.sort_order.iter().find(|field| matches!(field.transform, Transform::Other(_))) {
            let term = self.before.term(&field.transform, field.source_id);
            row.block(format!("The table is sorted by {term}, which cannot be computed. Use an engine that knows it."));
        }
        Ok(row)
    }
}
