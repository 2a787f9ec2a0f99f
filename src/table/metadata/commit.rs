//! A change to a table, as the requirements and updates of Iceberg's REST specification.

use std::collections::BTreeMap;
use std::sync::Arc;

use iceberg::TableRequirement;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::TableMetadata;
use super::table_metadata::SortOrder;
use crate::error::Result;
use crate::evolve::model::{Definition, Schema, Spec, StoredSchema};

/// The ID, in a `Set..` update, of what this commit adds. A server may give it another ID than we did.
pub(super) const LAST_ADDED: i32 = -1;

/// Serializes to the body of a REST commit, less its `identifier`.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Commit {
    pub requirements: Vec<TableRequirement>,
    pub updates: Vec<Update>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "action", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub(crate) enum Update {
    AssignUuid {
        uuid: String,
    },
    SetLocation {
        location: String,
    },
    UpgradeFormatVersion {
        format_version: u8,
    },
    AddSchema {
        #[serde(serialize_with = "raw_schema")]
        schema: Arc<StoredSchema>,
    },
    SetCurrentSchema {
        schema_id: i32,
    },
    AddSpec {
        spec: Spec,
    },
    SetDefaultSpec {
        spec_id: i32,
    },
    AddSortOrder {
        sort_order: SortOrder,
    },
    SetDefaultSortOrder {
        sort_order_id: i32,
    },
    RemoveProperties {
        removals: Vec<String>,
    },
    SetProperties {
        updates: BTreeMap<String, String>,
    },
    AddSnapshot {
        snapshot: Value,
    },
    SetSnapshotRef {
        ref_name: String,
        #[serde(flatten)]
        reference: Map<String, Value>,
    },
    RemoveSnapshots {
        snapshot_ids: Vec<i64>,
    },
    RemoveSnapshotRef {
        ref_name: String,
    },
}

/// The branches, tags and snapshots that a commit removes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Removal {
    pub refs: Vec<String>,
    pub snapshot_ids: Vec<i64>,
}

fn raw_schema<S: Serializer>(schema: &StoredSchema, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::from_slice::<&RawValue>(schema.json()).map_err(serde::ser::Error::custom)?.serialize(serializer)
}

impl Commit {
    /// The commit that gives `base` the definition `after`.
    pub fn evolve(base: &TableMetadata, after: &Definition) -> Result<Self> {
        let before = base.definition();
        // Specs and orders bind to the schema that is current when they are applied, so the order matters.
        let mut updates = vec![];
        if after.format_version != before.format_version {
            updates.push(Update::UpgradeFormatVersion { format_version: after.format_version });
        }
        if after.schema != before.schema {
            updates.extend(schema_updates(before, &after.schema));
        }
        if after.partitioning != before.partitioning {
            match before.history.find_spec(&after.partitioning) {
                Some(spec_id) => updates.push(Update::SetDefaultSpec { spec_id }),
                None => {
                    let spec = Spec { id: before.history.next_spec_id(), fields: after.partitioning.clone() };
                    updates.extend([Update::AddSpec { spec }, Update::SetDefaultSpec { spec_id: LAST_ADDED }]);
                }
            }
        }
        if after.sort_order != before.sort_order {
            updates.extend(sort_order_updates(base, after));
        }
        updates.extend(property_updates(&before.properties, &after.properties));
        Ok(Self { requirements: definition_requirements(base), updates })
    }

    /// Adds `next`, which was made against what this commit leaves. Its branches must not have moved either.
    pub fn append(&mut self, next: Self) {
        let branch = |requirement: &TableRequirement| match requirement {
            TableRequirement::RefSnapshotIdMatch { r#ref, .. } => Some(r#ref.clone()),
            _ => None,
        };
        let pinned: Vec<_> = self.requirements.iter().filter_map(branch).collect();
        let is_new = |requirement: &TableRequirement| branch(requirement).is_some_and(|name| !pinned.contains(&name));
        self.requirements.extend(next.requirements.into_iter().filter(is_new));
        self.updates.extend(next.updates);
    }

    /// Requires that no branch has moved.
    pub fn pin_branches(&mut self, base: &TableMetadata) -> Result<()> {
        for (name, head) in base.branches()? {
            self.pin(name, head);
        }
        Ok(())
    }

    /// Makes `snapshot`, in Iceberg's JSON form, the head of `branches`, if they have not moved.
    pub fn add_snapshot(&mut self, base: &TableMetadata, branches: &[String], snapshot: Value) -> Result<()> {
        let id = snapshot["snapshot-id"].clone();
        self.updates.push(Update::AddSnapshot { snapshot });
        for name in branches {
            // Starting from the stored reference keeps the branch's retention settings.
            let mut reference = base.stored_ref(name)?;
            let head = reference.insert("snapshot-id".into(), id.clone()).and_then(|head| head.as_i64());
            reference.entry("type").or_insert(json!("branch"));
            self.updates.push(Update::SetSnapshotRef { ref_name: name.clone(), reference });
            self.pin(name.clone(), base.head_of(name)?.unwrap_or(head));
        }
        Ok(())
    }

    /// Makes the removal, if none of the references that it depends on has moved.
    pub fn remove(&mut self, base: &TableMetadata, Removal { refs, snapshot_ids }: Removal) -> Result<()> {
        if refs.is_empty() && snapshot_ids.is_empty() {
            return Ok(());
        }
        for (name, reference) in base.refs()? {
            if refs.contains(&name) || !snapshot_ids.is_empty() {
                self.pin(name, Some(reference.snapshot_id));
            }
        }
        self.updates.extend(refs.into_iter().map(|ref_name| Update::RemoveSnapshotRef { ref_name }));
        self.remove_snapshots(snapshot_ids);
        Ok(())
    }

    pub fn remove_snapshots(&mut self, snapshot_ids: Vec<i64>) {
        if !snapshot_ids.is_empty() {
            self.updates.push(Update::RemoveSnapshots { snapshot_ids });
        }
    }

    /// The first snapshot that it adds, with the branch that moves to it.
    pub fn first_snapshot(&self) -> Option<(&str, &Value)> {
        self.updates.windows(2).find_map(|pair| match pair {
            [Update::AddSnapshot { snapshot }, Update::SetSnapshotRef { ref_name, .. }] => {
                Some((&**ref_name, snapshot))
            }
            _ => None,
        })
    }

    /// This commit, made against `staged`, as one that also creates the table from nothing.
    pub fn creating(&self, staged: &TableMetadata) -> Self {
        let Definition { format_version, schema, partitioning, sort_order, properties, history } = staged.definition();
        let updates = staged.uuid().map(|uuid| Update::AssignUuid { uuid: uuid.into() }).into_iter().chain([
            Update::UpgradeFormatVersion { format_version: *format_version },
            Update::AddSchema { schema: StoredSchema::new(history.current_schema_id, schema.clone()).into() },
            Update::SetCurrentSchema { schema_id: LAST_ADDED },
            Update::AddSpec { spec: Spec { id: history.current_spec_id, fields: partitioning.clone() } },
            Update::SetDefaultSpec { spec_id: LAST_ADDED },
            Update::AddSortOrder { sort_order: SortOrder { id: staged.sort_order_id, fields: sort_order.clone() } },
            Update::SetDefaultSortOrder { sort_order_id: LAST_ADDED },
            Update::SetLocation { location: staged.location().into() },
            Update::SetProperties { updates: properties.clone() },
        ]);
        Self { requirements: vec![TableRequirement::NotExist], updates: updates.chain(self.updates.clone()).collect() }
    }

    fn pin(&mut self, branch: String, head: Option<i64>) {
        let requirement = TableRequirement::RefSnapshotIdMatch { r#ref: branch, snapshot_id: head };
        if !self.requirements.contains(&requirement) {
            self.requirements.push(requirement);
        }
    }
}

/// Every assertion that REST has about a definition. Java sends fewer, and so misses some races.
fn definition_requirements(base: &TableMetadata) -> Vec<TableRequirement> {
    let history = &base.definition().history;
    let uuid = base.uuid().and_then(|uuid| uuid.parse().ok()).map(|uuid| TableRequirement::UuidMatch { uuid });
    uuid.into_iter()
        .chain([
            TableRequirement::LastAssignedFieldIdMatch { last_assigned_field_id: history.last_column_id },
            TableRequirement::CurrentSchemaIdMatch { current_schema_id: history.current_schema_id },
            TableRequirement::LastAssignedPartitionIdMatch { last_assigned_partition_id: history.last_partition_id },
            TableRequirement::DefaultSpecIdMatch { default_spec_id: history.current_spec_id },
            TableRequirement::DefaultSortOrderIdMatch { default_sort_order_id: base.sort_order_id.into() },
        ])
        .collect()
}

/// A schema equal to a stored one takes its ID: a Java server ignores the addition, and then fails on -1.
fn schema_updates(before: &Definition, schema: &Arc<Schema>) -> Vec<Update> {
    if let Some(schema_id) = before.history.find_schema(schema) {
        return vec![Update::SetCurrentSchema { schema_id }];
    }
    let schema = Arc::new(StoredSchema::new(before.history.next_schema_id(), schema.clone()));
    vec![Update::AddSchema { schema }, Update::SetCurrentSchema { schema_id: LAST_ADDED }]
}

fn sort_order_updates(base: &TableMetadata, after: &Definition) -> Vec<Update> {
    let id = base.id_of_order(&after.sort_order);
    if base.sort_orders.iter().any(|order| order.id == id) {
        return vec![Update::SetDefaultSortOrder { sort_order_id: id }];
    }
    let sort_order = SortOrder { id, fields: after.sort_order.clone() };
    vec![Update::AddSortOrder { sort_order }, Update::SetDefaultSortOrder { sort_order_id: LAST_ADDED }]
}

fn property_updates(before: &BTreeMap<String, String>, after: &BTreeMap<String, String>) -> Vec<Update> {
    let removals: Vec<_> = before.keys().filter(|key| !after.contains_key(*key)).cloned().collect();
    let mut updates = after.clone();
    updates.retain(|key, value| before.get(key) != Some(value));
    let remove = (!removals.is_empty()).then_some(Update::RemoveProperties { removals });
    let set = (!updates.is_empty()).then_some(Update::SetProperties { updates });
    remove.into_iter().chain(set).collect()
}
