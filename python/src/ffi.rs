//! Our catalog and functions, in the capsules that the `datafusion` package takes.

use std::fmt;
use std::sync::Arc;

use datafusion::catalog::{CatalogProvider, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::ScalarUDF;
use datafusion::prelude::SessionContext;
use datafusion_ffi::catalog_provider::FFI_CatalogProvider;
use datafusion_ffi::proto::logical_extension_codec::FFI_LogicalExtensionCodec;
use datafusion_ffi::udf::FFI_ScalarUDF;
use datafusion_ffi::udtf::FFI_TableFunction;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::wait::runtime;

#[pyclass(frozen)]
pub struct Catalog(pub Arc<dyn CatalogProvider>);

#[pyclass(frozen)]
pub struct TableFunction(Arc<FunctionWithContext>);

#[pyclass(frozen)]
pub struct ScalarFunction(Arc<ScalarUDF>);

/// A function with the context that it plans in, which must live as long as the host can call it.
struct FunctionWithContext {
    function: Arc<dyn TableFunctionImpl>,
    _context: SessionContext,
}

#[pymethods]
impl Catalog {
    fn __datafusion_catalog_provider__<'py>(&self, host: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyCapsule>> {
        let catalog = FFI_CatalogProvider::new_with_ffi_codec(self.0.clone(), Some(runtime()?.clone()), codec(host)?);
        PyCapsule::new(host.py(), catalog, Some(c"datafusion_catalog_provider".into()))
    }
}

impl TableFunction {
    pub fn of(context: &SessionContext, name: &str) -> Result<Self> {
        let function = context.table_function(name)?.function().clone();
        Ok(Self(Arc::new(FunctionWithContext { function, _context: context.clone() })))
    }
}

#[pymethods]
impl TableFunction {
    fn __datafusion_table_function__<'py>(&self, host: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyCapsule>> {
        let function = FFI_TableFunction::new_with_ffi_codec(self.0.clone(), Some(runtime()?.clone()), codec(host)?);
        PyCapsule::new(host.py(), function, Some(c"datafusion_table_function".into()))
    }
}

impl ScalarFunction {
    pub fn of(context: &SessionContext, name: &str) -> Result<Self> {
        context.udf(name).map(Self)
    }
}

#[pymethods]
impl ScalarFunction {
    fn __datafusion_scalar_udf__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        PyCapsule::new(py, FFI_ScalarUDF::from(self.0.clone()), Some(c"datafusion_scalar_udf".into()))
    }
}

/// The host's own codec, since a filter that it hands us may call the host's functions.
fn codec(host: &Bound<PyAny>) -> PyResult<FFI_LogicalExtensionCodec> {
    let export = host.getattr_opt("__datafusion_logical_extension_codec__")?;
    let capsule = export.map_or(Ok(host.clone()), |export| export.call0())?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(c"datafusion_logical_extension_codec"))?;
    // SAFETY: a capsule of this name holds this type, and lives until the clone is made.
    // `register_in` has checked that the host has our major version, and so our layout.
    Ok(unsafe { pointer.cast::<FFI_LogicalExtensionCodec>().as_ref() }.clone())
}

impl TableFunctionImpl for FunctionWithContext {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        self.function.call_with_args(args)
    }
}

impl fmt::Debug for FunctionWithContext {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.function.fmt(f)
    }
}
