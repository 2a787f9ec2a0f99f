//! The function that stands in for an operation of DataFusion's, and says what became of each row.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::arrays::in_form;
use super::outcome::Outcomes;
use super::typed::Typed;

type Run = Arc<dyn Fn(&[ArrayRef], &mut Outcomes) -> Result<ArrayRef> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Kernel {
    /// It says all that the kernel does, since DataFusion takes two calls of one name for the same.
    name: String,
    takes: Vec<DataType>,
    returns: DataType,
    /// Whether it can give NULL for arguments that are not.
    may_give_null: bool,
    signature: Signature,
    run: Run,
}

impl Kernel {
    /// `run` gets at least one array. It may give its values in another form than `returns`.
    pub fn new(
        name: impl Into<String>,
        returns: DataType,
        run: impl Fn(&[ArrayRef], &mut Outcomes) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let signature = Signature::user_defined(Volatility::Immutable);
        Self { name: name.into(), takes: vec![], returns, may_give_null: false, signature, run: Arc::new(run) }
    }

    pub fn may_give_null(self, may_give_null: bool) -> Self {
        Self { may_give_null, ..self }
    }

    pub fn volatile(self) -> Self {
        Self { signature: Signature::user_defined(Volatility::Volatile), ..self }
    }

    /// The kernel that `expr` calls, if it is one.
    pub fn of(expr: &Expr) -> Option<&Self> {
        let Expr::ScalarFunction(call) = expr else { return None };
        call.func.inner().downcast_ref()
    }

    pub fn returns(&self) -> &DataType {
        &self.returns
    }

    /// A call, or its value if the arguments are constants. One that fails does so only if a row needs it.
    pub fn call(mut self, arguments: Vec<Typed>) -> Typed {
        let arguments: Vec<_> = arguments.into_iter().map(Typed::finished).collect();
        self.takes = arguments.iter().map(|argument| argument.ty().clone()).collect();
        let constants: Option<Vec<_>> = arguments.iter().map(|argument| argument.literal()?.to_array().ok()).collect();
        if let Some(constants) = constants.filter(|_| self.signature.volatility == Volatility::Immutable)
            && let Ok(value) = self.run_or_fail(&constants).and_then(|value| ScalarValue::try_from_array(&value, 0))
        {
            return Typed::constant(value);
        }
        let ty = self.returns.clone();
        Typed::call(arguments, ty, |arguments| ScalarUDF::from(self).call(arguments))
    }

    /// The value, as one that may be NULL if it can fail. DataFusion would else answer `IS NULL` without working it out.
    pub fn worked_out(value: Typed) -> Result<Typed> {
        let value = value.finished();
        if !value.clone().into_expr().exists(|part| Ok(Self::of(part).is_some()))? {
            return Ok(value);
        }
        let same = Self::new("worked_out", value.ty().clone(), |arguments, _| Ok(arguments[0].clone()));
        Ok(same.may_give_null(true).call(vec![value]))
    }

    /// Fails now if `expr` calls a kernel on constants, which can only fail later.
    pub fn check_constant(expr: &Expr) -> Result<()> {
        let (Some(kernel), Expr::ScalarFunction(call)) = (Self::of(expr), expr) else { return Ok(()) };
        call.args.iter().try_for_each(Self::check_constant)?;
        let constants: Option<Vec<_>> =
            call.args.iter().map(|argument| argument.as_literal()?.to_array().ok()).collect();
        constants.map_or(Ok(()), |constants| kernel.run_or_fail(&constants).map(drop))
    }

    /// A row that fails may have any value.
    pub fn run(&self, arguments: &[ArrayRef], outcomes: &mut Outcomes) -> Result<ArrayRef> {
        let arguments = arguments.iter().zip(&self.takes).map(|(argument, ty)| in_form(argument, ty));
        in_form(&(self.run)(&arguments.collect::<Result<Vec<_>>>()?, outcomes)?, &self.returns)
    }

    fn run_or_fail(&self, arguments: &[ArrayRef]) -> Result<ArrayRef> {
        let mut outcomes = Outcomes::without_rounding();
        let values = self.run(arguments, &mut outcomes)?;
        outcomes.check().map(|()| values)
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, _: &[DataType]) -> Result<Vec<DataType>> {
        Ok(self.takes.clone())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let is_nullable = self.may_give_null || call.arg_fields.iter().any(|argument| argument.is_nullable());
        Ok(Field::new(&self.name, self.returns.clone(), is_nullable).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments = call.args.into_iter().map(|argument| argument.into_array(call.number_rows));
        let mut outcomes = Outcomes::without_rounding();
        let values = self.run(&arguments.collect::<Result<Vec<_>>>()?, &mut outcomes)?;
        // The fault lies with the data and not the statement, which hosts tell by the kind of error.
        outcomes.first_failure().map_or(Ok(values.into()), |(_, error)| exec_err!("{error}."))
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.takes, &self.returns) == (&other.name, &other.takes, &other.returns)
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}
