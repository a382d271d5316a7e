//! Parameters that stand for many types, and the types they take in one call.
//!
//! There are two families, as in PostgreSQL. The members of `anyelement`'s must be given exactly
//! one element type. Those of `anycompatible`'s are converted to the common type of what is given.

use std::fmt;

use freshet_types::{DataType, Result, error};

use crate::common_type;

/// What a function accepts in one position, or gives.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Parameter {
    Of(DataType),
    /// Any type, whatever the other arguments are. An untyped argument is text.
    Any,
    Element,
    /// An `Element` that is not an array.
    NonArray,
    /// An array of `Element`.
    Array,
    /// What is within all the dimensions of `Array`. Only for results.
    Innermost,
    Compatible,
    /// An array of `Compatible`.
    CompatibleArray,
    /// A `Compatible` that is a struct.
    Struct,
}

impl Parameter {
    pub(crate) fn data_type(&self) -> Option<&DataType> {
        match self {
            Parameter::Of(data_type) => Some(data_type),
            _ => None,
        }
    }
}

impl From<DataType> for Parameter {
    fn from(data_type: DataType) -> Parameter {
        Parameter::Of(data_type)
    }
}

impl From<&DataType> for Parameter {
    fn from(data_type: &DataType) -> Parameter {
        Parameter::Of(data_type.clone())
    }
}

impl From<&Parameter> for Parameter {
    fn from(parameter: &Parameter) -> Parameter {
        parameter.clone()
    }
}

/// Stored plans hold these names, in signatures.
impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Parameter::Of(data_type) => return data_type.brief().fmt(f),
            Parameter::Any => "any",
            Parameter::Element | Parameter::Innermost => "anyelement",
            Parameter::NonArray => "anynonarray",
            Parameter::Array => "anyarray",
            Parameter::Compatible => "anycompatible",
            Parameter::CompatibleArray => "anycompatiblearray",
            Parameter::Struct => "record",
        })
    }
}

/// The element type of each family, where some argument shows it.
pub(crate) struct Bindings {
    element: Option<DataType>,
    compatible: Option<DataType>,
}

impl Bindings {
    /// `None` if the arguments do not suit the polymorphic parameters, or disagree.
    pub(crate) fn deduce<'p>(
        parameters: impl Iterator<Item = &'p Parameter>,
        given: &[Option<DataType>],
    ) -> Option<Bindings> {
        let (mut elements, mut compatibles) = (Vec::new(), Vec::new());
        for (parameter, given) in parameters.zip(given) {
            let Some(given) = given else { continue };
            match parameter {
                Parameter::Of(_) | Parameter::Any | Parameter::Innermost => {}
                Parameter::NonArray if given.element().is_some() => return None,
                Parameter::Element | Parameter::NonArray => elements.push(given),
                Parameter::Array => elements.push(element(given)?),
                Parameter::Struct if given.fields().is_none() => return None,
                Parameter::Compatible | Parameter::Struct => compatibles.push(Some(given.clone())),
                Parameter::CompatibleArray => compatibles.push(Some(element(given)?.clone())),
            }
        }
        elements.dedup();
        let compatible = match compatibles.is_empty() {
            true => None,
            false => Some(common_type("argument", &compatibles).ok()?),
        };
        (elements.len() <= 1).then(|| Bindings { element: elements.pop().cloned(), compatible })
    }

    /// The type that `parameter` stands for, when its argument has the type `given`.
    pub(crate) fn type_of(
        &self,
        parameter: &Parameter,
        given: Option<&DataType>,
    ) -> Result<DataType> {
        let compatible = || self.compatible.clone().unwrap_or(DataType::Text);
        let found = match parameter {
            Parameter::Of(data_type) => return Ok(data_type.clone()),
            Parameter::Any => Some(given.cloned().unwrap_or(DataType::Text)),
            Parameter::Element | Parameter::NonArray => self.element.clone(),
            Parameter::Array => self.element.clone().map(DataType::array),
            Parameter::Innermost => self.element.as_ref().map(|found| found.innermost().clone()),
            Parameter::Compatible => Some(compatible()),
            Parameter::CompatibleArray => Some(DataType::array(compatible())),
            Parameter::Struct => self.compatible.clone(),
        };
        let found = found.ok_or_else(undetermined)?;
        found.check_size()?;
        Ok(found)
    }
}

/// The types of the arguments and of the result, for an overload that resolution has chosen.
pub(crate) fn bind<'p>(
    parameters: impl Iterator<Item = &'p Parameter>,
    given: &[Option<DataType>],
    result: &Parameter,
) -> Result<(Vec<DataType>, DataType)> {
    let parameters: Vec<&Parameter> = parameters.take(given.len()).collect();
    let bindings = Bindings::deduce(parameters.iter().copied(), given).ok_or_else(undetermined)?;
    let arguments = parameters.iter().zip(given);
    let arguments = arguments.map(|(parameter, given)| bindings.type_of(parameter, given.as_ref()));
    Ok((arguments.collect::<Result<_>>()?, bindings.type_of(result, None)?))
}

/// A vector passes for an array.
fn element(given: &DataType) -> Option<&DataType> {
    given.element().or(given.vector_element())
}

fn undetermined() -> freshet_types::Error {
    error!(DatatypeMismatch, "could not determine polymorphic type because input has type unknown")
}
