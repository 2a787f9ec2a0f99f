//! Giving a struct's fields the names that they had in another form of it, since a cast goes by name.

use std::collections::{HashMap, HashSet};
use std::iter::successors;

use itertools::Itertools;

use super::{Event, Lineage, Record};
use crate::evolve::model::Column;

impl Lineage {
    /// Names the fields below `then`, wherever that is in `now`, like their nearest relatives in it. `None` if a `USING`
    /// has computed one from the other, which no cast does.
    pub fn name_fields_as_in(&self, then: &Column, now: &mut Column) -> Option<()> {
        if !then.ty.is_nested() {
            return Some(());
        }
        let is_computed = |record: &&Record| match &record.event {
            Event::Derivation { bound, .. } => !bound.is_mere_cast(),
            _ => false,
        };
        let computed: HashSet<_> = self.records.iter().filter(is_computed).filter_map(Record::field_id).collect();
        let predecessors = self.predecessors_at_any_depth();
        let mut open = Vec::from_iter(now.field_mut(then.id).map(|field| (then, field)));
        while let Some((model, field)) = open.pop() {
            let models = pair_up(model.ty.children(), field.ty.children(), &predecessors, &computed)?;
            let former: HashSet<_> = model.ty.children().iter().map(|old| old.name.to_lowercase()).collect();
            for child in field.ty.children_mut() {
                if let Some(old) = models.get(&child.id) {
                    child.name = old.name.clone();
                    open.push((old, child));
                } else if former.contains(&child.name.to_lowercase()) {
                    // It is new, and must not pass for a field that had its name.
                    child.name = format!("{}_{}", child.name, child.id);
                }
            }
        }
        Some(())
    }
}

/// Each of the fields `then`, by the ID of the one `now` that is the fewest conversions away from it.
fn pair_up<'a>(
    then: &'a [Column],
    now: &[Column],
    predecessors: &HashMap<i32, i32>,
    computed: &HashSet<i32>,
) -> Option<HashMap<i32, &'a Column>> {
    let ancestry = |id: i32| successors(Some(id), |id| predecessors.get(id).copied()).collect::<HashSet<_>>();
    let first = |ancestry: &HashSet<i32>| ancestry.iter().min().copied();
    let by_first = now.iter().map(|field| (field.id, ancestry(field.id))).into_group_map_by(|(_, its)| first(its));
    let mut pairs = HashMap::new();
    for old in then {
        let own = ancestry(old.id);
        let ways = by_first.get(&first(&own)).into_iter().flatten().map(|(id, its)| (*id, its ^ &own));
        match ways.min_by_key(|(_, conversions)| conversions.len()) {
            Some((_, conversions)) if !conversions.is_disjoint(computed) => return None,
            Some((id, conversions)) if conversions.is_empty() || !pairs.contains_key(&id) => _ = pairs.insert(id, old),
            _ => {}
        }
    }
    Some(pairs)
}
