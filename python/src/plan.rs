//! Plans as the package's data classes.

use datafusion_evolve::Plan;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

pub fn to_python<'py>(py: Python<'py>, plan: &Plan) -> PyResult<Bound<'py, PyAny>> {
    let classes = py.import("datafusion_evolve._plan")?;
    let steps = plan.steps.iter().map(|row| {
        let hazards = PyTuple::new(py, row.hazards.iter().map(|hazard| hazard.name()))?;
        let fields = (row.step.op(), &row.name, &row.old_value, &row.new_value, row.status.name(), &row.note, hazards);
        classes.call_method1("Step", fields)
    });
    let steps = PyTuple::new(py, steps.collect::<PyResult<Vec<_>>>()?)?;
    classes.call_method1("Plan", (&plan.table, &plan.base_version, steps))
}
