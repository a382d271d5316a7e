//! A naive interpreter, which takes every liberty that a scan is allowed.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeBounds;

use freshet_expr::{Comparison, Expr};
use freshet_plan::{Aggregate, Apply, ApplyKind, Join, JoinKind, Plan, Scan, SortKey};
use freshet_plan::{DynamicFilter, TopN, Window, WindowFunction};
use freshet_types::Datum;

/// A bigint, or a boolean as 0 or 1.
pub type Value = Option<i64>;
pub type Row = Vec<Value>;
pub type Result<T> = std::result::Result<T, &'static str>;

#[derive(Clone, Copy)]
pub struct Interpreter<'a> {
    pub tables: &'a [Vec<Row>],
    pub arguments: &'a [Value],
    /// The rows of the nearest WITH query, or its error, which only a reader raises.
    pub shared: Option<&'a Result<Vec<Row>>>,
    /// If so, what fails is NULL, and ties must be broken by a key.
    pub is_view: bool,
    /// If so, one side of a join cannot fail if the other has no rows for it.
    pub is_optimized: bool,
}

impl Interpreter<'_> {
    /// The rows in ascending order, unless the plan is a sort.
    pub fn run(self, plan: &Plan) -> Result<Vec<Row>> {
        let mut rows: Vec<Row> = match plan {
            Plan::Scan(scan) => self.scan(scan)?,
            Plan::Values { rows, .. } => all(rows, |row| self.values(row, &[]))?,
            Plan::Filter { input, predicate } => {
                let kept = |row: Row| Ok(self.holds(Some(predicate), &row)?.then_some(row));
                all(self.run(input)?, kept)?.into_iter().flatten().collect()
            }
            Plan::Project { input, outputs } => {
                return self
                    .keep_order(input, all(self.run(input)?, |r| self.values(outputs, &r))?);
            }
            Plan::Join(join) => self.join(join)?,
            Plan::Aggregate(aggregate) => self.aggregate(aggregate)?,
            Plan::Sort { input, keys } => {
                let mut rows = self.run(input)?;
                rows.sort_by(|a, b| compare(keys, a, b));
                return Ok(rows);
            }
            Plan::Limit { input, limit, offset, ties } => {
                let count = |n: &Option<Expr>| n.as_ref().map_or(Ok(None), |n| self.value(n, &[]));
                take(self.run(input)?, count(limit)?, count(offset)?.unwrap_or(0), ties)
            }
            Plan::Union(inputs) => all(inputs, |input| self.run(input))?.concat(),
            Plan::ProjectSet { input, calls } => {
                let series = |row: Row| {
                    let [from, to] = [0, 1].map(|at| row[calls[0].arguments[at]]);
                    let values = from.zip(to).into_iter().flat_map(|(from, to)| from..=to);
                    values.zip(1..).map(move |(v, n)| [&row[..], &[Some(v), Some(n)]].concat())
                };
                self.run(input)?.into_iter().flat_map(series).collect()
            }
            Plan::TopN(TopN { input, partition, order, ties, limit, offset, with_ties }) => {
                let (limit, peers) =
                    (limit.map(|n| n as i64), if *with_ties { &order[..] } else { &[] });
                let partitions = self.partitions(input, partition, order, ties)?.into_iter();
                partitions.flat_map(|rows| take(rows, limit, *offset as i64, peers)).collect()
            }
            Plan::Window(window) => self.window(window)?,
            Plan::DynamicFilter(filter) => self.dynamic_filter(filter)?,
            Plan::Apply(apply) => {
                all(self.run(&apply.left)?, |row| self.apply(apply, row))?.concat()
            }
            Plan::With { value, body, .. } => {
                Interpreter { shared: Some(&self.run(value)), ..self }.run(body)?
            }
            Plan::Shared { .. } => self.shared.unwrap().clone()?,
            Plan::Recursive { .. }
            | Plan::Clock(_)
            | Plan::AsOfJoin(_)
            | Plan::TemporalJoin(_)
            | Plan::Close(_)
            | Plan::ClosingWindow(_) => {
                unreachable!("none is generated")
            }
        };
        rows.sort();
        Ok(rows)
    }

    /// The order of a sort must reach the limit above it.
    fn keep_order(self, mut input: &Plan, mut rows: Vec<Row>) -> Result<Vec<Row>> {
        while let Plan::Project { input: below, .. } = input {
            input = below;
        }
        if !matches!(input, Plan::Sort { .. }) {
            rows.sort();
        }
        Ok(rows)
    }

    fn scan(self, scan: &Scan) -> Result<Vec<Row>> {
        let sought = self.values(&scan.lookup, &[])?;
        let [from, to] =
            scan.range.each_ref().map(|end| end.as_ref().map(|v| self.value(v, &[]).unwrap()));
        let found = |row: &&Row| {
            scan.key.iter().zip(&sought).all(|(&column, value)| row[column] == *value)
                && scan.key.get(sought.len()).is_none_or(|&next| (from, to).contains(&row[next]))
        };
        let read = |row: &Row| row.iter().zip(&scan.used).map(|(v, &u)| v.filter(|_| u)).collect();
        Ok(self.tables[scan.relation.0 as usize].iter().filter(found).map(read).collect())
    }

    fn join(self, join: &Join) -> Result<Vec<Row>> {
        let (left, right) = (self.run(&join.left), self.run(&join.right));
        let is_empty = (left == Ok(Vec::new()) && !join.kind.preserves()[1])
            || (right == Ok(Vec::new()) && join.kind == JoinKind::Inner);
        if is_empty && self.is_optimized {
            return Ok(Vec::new());
        }
        let (left, right) = (left?, right?);
        let mut unmatched = BTreeSet::from_iter(0..right.len());
        let mut rows = Vec::new();
        for l in left {
            let mut pairs = Vec::new();
            for (position, r) in right.iter().enumerate() {
                let mut keys = join.keys.iter().zip(&join.null_safe);
                let pair = [&l[..], r].concat();
                if keys.all(|(&(a, b), &null_safe)| l[a] == r[b] && (null_safe || l[a].is_some()))
                    && self.holds(join.residual.as_ref(), &pair)?
                {
                    unmatched.remove(&position);
                    pairs.push(pair);
                }
            }
            match (join.kind, pairs.is_empty()) {
                (JoinKind::Semi, false) | (JoinKind::Anti, true) => rows.push(l),
                (JoinKind::Semi | JoinKind::Anti, _) => {}
                (JoinKind::Mark, alone) => rows.push([l, vec![truth(!alone)]].concat()),
                (JoinKind::Left | JoinKind::Full, true) => {
                    rows.push([l, nulls(&join.right)].concat())
                }
                _ => rows.extend(pairs),
            }
        }
        if join.kind.preserves()[1] {
            rows.extend(unmatched.iter().map(|&at| [&nulls(&join.left)[..], &right[at]].concat()));
        }
        Ok(rows)
    }

    fn aggregate(self, Aggregate { input, group, calls }: &Aggregate) -> Result<Vec<Row>> {
        let mut groups = grouped(self.run(input)?, group);
        if group.is_empty() {
            groups.entry(Row::new()).or_default();
        }
        let result = |(mut key, rows): (Row, Vec<Row>)| {
            key.extend(calls.iter().map(|call| {
                let argument = |row: &Row| call.arguments.first().map_or(Some(0), |&c| row[c]);
                let values = rows.iter().filter_map(argument);
                match call.function.name() {
                    "count" => Some(values.count() as i64),
                    "max" => values.max(),
                    _ => values.min(),
                }
            }));
            key
        };
        Ok(groups.into_iter().map(result).collect())
    }

    fn partitions(
        self,
        input: &Plan,
        partition: &[usize],
        order: &[SortKey],
        ties: &[usize],
    ) -> Result<Vec<Vec<Row>>> {
        let rows = self.run(input)?;
        if self.is_view {
            assert_eq!(grouped(rows.clone(), ties).len(), rows.len(), "ties are not a key");
        }
        let mut partitions = Vec::from_iter(grouped(rows, partition).into_values());
        partitions.iter_mut().for_each(|rows| rows.sort_by(|a, b| compare(order, a, b)));
        Ok(partitions)
    }

    fn window(self, Window { input, partition, order, ties, calls }: &Window) -> Result<Vec<Row>> {
        let mut output = Vec::new();
        for rows in self.partitions(input, partition, order, ties)? {
            for (row, number) in rows.iter().zip(1..) {
                let count = |counts: fn(Ordering) -> bool| {
                    rows.iter().filter(|other| counts(compare(order, other, row))).count() as i64
                };
                let results = calls.iter().map(|call| match call.function {
                    WindowFunction::RowNumber => Some(number),
                    WindowFunction::Rank => Some(1 + count(Ordering::is_lt)),
                    _ => Some(count(Ordering::is_le)),
                });
                output.push(row.iter().copied().chain(results).collect());
            }
        }
        Ok(output)
    }

    fn dynamic_filter(self, filter: &DynamicFilter) -> Result<Vec<Row>> {
        let bounds = self.run(&filter.bound)?;
        assert!(bounds.len() <= 1 && filter.bound.width() == 1);
        let mut rows = self.run(&filter.input)?;
        rows.retain(|row| {
            let operands = row[filter.column].zip(bounds.first().and_then(|bound| bound[0]));
            operands.is_some_and(|(a, b)| match filter.comparison {
                Comparison::Less => a < b,
                Comparison::LessOrEqual => a <= b,
                Comparison::Greater => a > b,
                Comparison::GreaterOrEqual => a >= b,
            })
        });
        Ok(rows)
    }

    fn apply(self, apply: &Apply, row: Row) -> Result<Vec<Row>> {
        let mut found = Vec::new();
        if self.holds(apply.guard.as_ref(), &row)? {
            let arguments = &self.values(&apply.arguments, &row)?;
            found = Interpreter { arguments, ..self }.run(&apply.right)?;
        }
        let added = match (apply.kind, found.len()) {
            (ApplyKind::Scalar, 2..) => return Err("more than one row"),
            (ApplyKind::Scalar | ApplyKind::Left, 0) => vec![nulls(&apply.right)],
            (ApplyKind::Exists, rows) => vec![vec![truth(rows > 0)]],
            (ApplyKind::Any, _) => vec![vec![decide(found.iter().map(|row| Ok(row[0])), 1)?]],
            _ => found,
        };
        Ok(added.into_iter().map(|added| [&row[..], &added].concat()).collect())
    }

    fn holds(self, predicate: Option<&Expr>, row: &[Value]) -> Result<bool> {
        predicate.map_or(Ok(true), |predicate| Ok(self.value(predicate, row)? == Some(1)))
    }

    fn values(self, exprs: &[Expr], row: &[Value]) -> Result<Row> {
        all(exprs, |expr| self.value(expr, row))
    }

    fn value(self, expr: &Expr, row: &[Value]) -> Result<Value> {
        let mut operands = expr.children().map(|operand| self.value(operand, row));
        match expr {
            Expr::Column { index, .. } => Ok(row[*index]),
            Expr::Outer { index, .. } => Ok(self.arguments[*index]),
            Expr::And(_) => decide(operands, 0),
            Expr::Or(_) => decide(operands, 1),
            Expr::Coalesce(_) => operands.find(|value| *value != Ok(None)).unwrap_or(Ok(None)),
            Expr::Case { branches, otherwise } => {
                for (condition, result) in branches {
                    if self.holds(Some(condition), row)? {
                        return self.value(result, row);
                    }
                }
                self.value(otherwise, row)
            }
            Expr::Call { function, arguments, .. } => {
                let result = call(function.name(), &self.values(arguments, row)?);
                if self.is_view { result.or(Ok(None)) } else { result }
            }
            _ => Ok(match expr.as_constant().unwrap() {
                Datum::Int(value) => Some(value),
                Datum::Bool(value) => truth(value),
                _ => None,
            }),
        }
    }
}

fn call(name: &str, operands: &[Value]) -> Result<Value> {
    Ok(match (name, operands) {
        ("IS NULL", [a]) => truth(a.is_none()),
        ("IS NOT DISTINCT FROM", [a, b]) => truth(a == b),
        ("only_row", [_, Some(2..)]) => return Err("more than one row"),
        ("only_row", [value, _]) => *value,
        ("NOT", [a]) => a.map(|a| 1 - a),
        (_, [Some(a), Some(b)]) => match name {
            "+" => Some(a + b),
            "-" => Some(a - b),
            "/" => Some(a.checked_div(*b).ok_or("division by zero")?),
            "=" => truth(a == b),
            "<>" => truth(a != b),
            "<=" => truth(a <= b),
            ">" => truth(a > b),
            _ => unreachable!("{name} is not generated"),
        },
        _ => None,
    })
}

/// AND if 0 decides it, and OR if 1 does.
fn decide(operands: impl Iterator<Item = Result<Value>>, decisive: i64) -> Result<Value> {
    let mut result = Some(1 - decisive);
    for operand in operands {
        match operand? {
            Some(value) if value == decisive => return Ok(Some(decisive)),
            value => result = result.and(value),
        }
    }
    Ok(result)
}

fn take(rows: Vec<Row>, limit: Option<i64>, offset: i64, ties: &[SortKey]) -> Vec<Row> {
    let mut taken: Vec<Row> = Vec::new();
    for row in rows.into_iter().skip(offset as usize) {
        let is_tied = |last: &Row| !ties.is_empty() && compare(ties, last, &row).is_eq();
        if limit.is_none_or(|limit| (taken.len() as i64) < limit)
            || taken.last().is_some_and(is_tied)
        {
            taken.push(row);
        }
    }
    taken
}

/// NULL is the least value.
fn compare(keys: &[SortKey], a: &Row, b: &Row) -> Ordering {
    let by = |key: &SortKey| match key.descending {
        false => a[key.column].cmp(&b[key.column]),
        true => b[key.column].cmp(&a[key.column]),
    };
    keys.iter().map(by).fold(Ordering::Equal, Ordering::then)
}

fn grouped(rows: Vec<Row>, columns: &[usize]) -> BTreeMap<Row, Vec<Row>> {
    let mut groups: BTreeMap<Row, Vec<Row>> = BTreeMap::new();
    for row in rows {
        groups.entry(columns.iter().map(|&column| row[column]).collect()).or_default().push(row);
    }
    groups
}

fn all<T, U>(items: impl IntoIterator<Item = T>, map: impl Fn(T) -> Result<U>) -> Result<Vec<U>> {
    items.into_iter().map(map).collect()
}

fn nulls(plan: &Plan) -> Row {
    vec![None; plan.width()]
}

fn truth(value: bool) -> Value {
    Some(value.into())
}
