//! A description of everything that users can call, taken from the tables themselves.

use freshet_types::DataType;

use crate::cast::{self, Coercion};
use crate::function::{self, Syntax};

/// One overload of a function or an operator, or one cast.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// The chapter it belongs to, such as `strings`.
    pub subject: &'static str,
    /// How it is called.
    pub kind: SignatureKind,
    /// Its name or symbol. A cast is named for its result.
    pub name: String,
    /// The types of its parameters, such as `int4[]` or `anyarray`. One that may be repeated ends
    /// in `...`.
    pub parameters: Vec<String>,
    /// The type of its result. For a set of several columns, their names and types.
    pub result: String,
    /// Whether the same arguments may give different results.
    pub volatile: bool,
}

/// What a [`Signature`] describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignatureKind {
    /// A scalar function.
    Function,
    /// A prefix or infix operator.
    Operator,
    /// A function that returns rows.
    SetFunction,
    /// A cast, with the first place that allows it.
    Cast(Coercion),
}

/// Every scalar function, operator, set-returning function and cast between scalar types.
pub fn signatures() -> Vec<Signature> {
    let table = function::table();
    let scalars = table.scalars.iter().filter_map(|definition| {
        let kind = match definition.syntax {
            Syntax::Function => SignatureKind::Function,
            Syntax::Operator => SignatureKind::Operator,
            Syntax::Postfix | Syntax::Internal => return None,
        };
        let mut parameters = names(&definition.parameters);
        if let Some(last) = parameters.last_mut().filter(|_| definition.variadic) {
            last.push_str("...");
        }
        Some(Signature {
            subject: definition.subject,
            kind,
            name: definition.name.to_owned(),
            parameters,
            result: definition.result.to_string(),
            volatile: definition.volatile,
        })
    });
    let sets = table.sets.iter().map(|definition| Signature {
        subject: definition.subject,
        kind: SignatureKind::SetFunction,
        name: definition.name.to_owned(),
        parameters: names(&definition.parameters),
        result: match &definition.columns[..] {
            [(_, only)] => only.to_string(),
            all => all.iter().map(|(name, t)| format!("{name} {t}")).collect::<Vec<_>>().join(", "),
        },
        volatile: false,
    });
    let pairs = DataType::all().flat_map(|source| DataType::all().map(move |to| (source, to)));
    let casts = pairs.filter(|(source, target)| source != target).filter_map(|(source, target)| {
        Some(Signature {
            subject: "casts",
            kind: SignatureKind::Cast(cast::coercion(source, target)?),
            name: target.brief().to_string(),
            parameters: vec![source.brief().to_string()],
            result: target.brief().to_string(),
            volatile: false,
        })
    });
    scalars.chain(sets).chain(casts).collect()
}

fn names(parameters: &[function::Parameter]) -> Vec<String> {
    parameters.iter().map(ToString::to_string).collect()
}
