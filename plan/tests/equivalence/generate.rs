//! Random tables of bigints, and random plans over them whose answers leave nothing to chance.

use std::collections::BTreeMap;
use std::ops::Bound::Unbounded;

use freshet_expr::{AggregateFunction, Expr, SetFunction, Test};
use freshet_plan::*;
use freshet_types::DataType::Int8;
use freshet_types::datetime::TimeZone;
use freshet_types::{Datum, Field};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::interpret::{Row, Value};

const KEYS: [&[usize]; 3] = [&[0], &[1, 0], &[]];
/// The columns of the first table that its index holds, which are also the index's key.
const INDEXED: [usize; 2] = [1, 0];

pub struct Generator {
    random: StdRng,
    /// The number of arguments of the subquery being made.
    arguments: usize,
}

impl Generator {
    pub fn new(seed: u64) -> Generator {
        Generator { random: StdRng::seed_from_u64(seed), arguments: 0 }
    }

    fn below(&mut self, bound: usize) -> usize {
        self.random.random_range(0..bound)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn value(&mut self) -> Value {
        self.pick(&[None, Some(0), Some(1), Some(1), Some(2)])
    }

    /// The tables, then the index. Keys may be NULL, as a view's are.
    pub fn tables(&mut self) -> Vec<Vec<Row>> {
        let table = |key: &[usize]| {
            let rows = (0..self.below(8)).map(|_| vec![self.value(), self.value(), self.value()]);
            let by_key = rows.map(|row| (key.iter().map(|&c| row[c]).collect::<Row>(), row));
            BTreeMap::from_iter(by_key).into_values().collect()
        };
        let mut tables: Vec<Vec<Row>> = KEYS.map(table).into();
        tables.push(tables[0].iter().map(|row| INDEXED.map(|c| row[c]).into()).collect());
        tables
    }

    fn scalar(&mut self, width: usize) -> Expr {
        match self.below(13) {
            0 => integer(self.value()),
            1 => operator("+", self.scalar(width), self.scalar(width)),
            2 => Expr::Coalesce(vec![self.scalar(width), integer(Some(1))]),
            3..=5 if self.arguments > 0 => self.argument(),
            _ if width == 0 => integer(self.value()),
            _ => Expr::column(self.below(width), Int8),
        }
    }

    fn argument(&mut self) -> Expr {
        Expr::Outer { index: self.below(self.arguments), data_type: Int8 }
    }

    fn comparison(&mut self, left: Expr, right: Expr) -> Expr {
        operator(self.pick(&["=", "=", "=", "<>", "<=", ">", "IS NOT DISTINCT FROM"]), left, right)
    }

    fn predicate(&mut self, width: usize) -> Expr {
        let (left, right) = (self.scalar(width), self.scalar(width));
        match self.below(14) {
            0 | 1 => Expr::and([self.predicate(width), self.predicate(width)]),
            2 => Expr::or([self.predicate(width), self.predicate(width)]),
            3 => left.test(Test::IsNull),
            4 => self.predicate(width).negate(),
            9 => Expr::or([0; 3].map(|_| operator("=", left.clone(), integer(self.value())))),
            5..=8 if self.arguments > 0 => operator("=", left, self.argument()),
            _ => self.comparison(left, right),
        }
    }

    fn columns(&mut self, width: usize) -> Vec<usize> {
        (0..width).filter(|_| self.below(3) == 0).collect()
    }

    /// An order by one column, or by all, which leaves only identical rows tied.
    fn order(&mut self, width: usize, is_total: bool) -> Vec<SortKey> {
        let (first, descending) = (self.below(width), self.below(2) == 0);
        let columns = std::iter::once(first).chain((0..width).filter(|&c| is_total && c != first));
        columns.map(|column| SortKey { column, descending, nulls_first: !descending }).collect()
    }

    fn leaf(&mut self) -> Plan {
        let table = self.pick(&[0, 0, 1, 1, 1, 2, 3]);
        let Some(key) = KEYS.get(table) else {
            let rows = (0..self.below(4)).map(|_| vec![self.scalar(0)]).collect();
            return Plan::Values { rows, types: vec![Int8] };
        };
        let mut scan = scan(table, &["a", "b", "c"], key);
        if table == 0 {
            let columns = INDEXED.map(|column| Expr::column(column, Int8)).into();
            scan.indexes
                .push(Index { scan: self::scan(KEYS.len(), &["b", "a"], &[0, 1]), columns });
        }
        match self.arguments > 0 && self.below(2) == 0 {
            true => Plan::Scan(scan).filter([self.predicate(3)]),
            false => Plan::Scan(scan),
        }
    }

    pub fn plan(&mut self, depth: usize) -> Plan {
        if depth == 0 {
            return self.leaf();
        }
        let input = self.plan(depth - 1);
        let (width, other_depth) = (input.width(), self.below(depth.min(3)));
        match self.below(20) {
            0..=2 => input.filter([self.predicate(width)]),
            3 => input.project((0..=self.below(3)).map(|_| self.scalar(width)).collect()),
            4 | 5 => {
                let group = self.columns(width);
                self.aggregate(input, group)
            }
            6..=9 => {
                use JoinKind::{Full, Inner, Left, Right};
                let right = self.plan(other_depth);
                let on = Some(self.predicate(width + right.width())).filter(|_| self.below(6) > 0);
                input.join(self.pick(&[Inner, Inner, Left, Right, Full]), right, on)
            }
            10 => {
                let other = self.plan(other_depth);
                let columns: Vec<usize> = (0..width).map(|_| self.below(other.width())).collect();
                Plan::Union(vec![input, other.select(columns)])
            }
            11 => {
                let types = [Some(Int8), Some(Int8)];
                let function = SetFunction::resolve("generate_series", &types, &TimeZone::UTC);
                let arguments = vec![self.below(width), self.below(width)];
                let calls = vec![SetCall { function: function.unwrap(), arguments }];
                Plan::ProjectSet { input: input.into(), calls }
            }
            12 => self.first_rows(input),
            13 => self.window(input),
            _ => {
                let subquery_depth = self.below(depth.min(3) + 1);
                self.subquery(input, subquery_depth)
            }
        }
    }

    fn aggregate(&mut self, input: Plan, group: Vec<usize>) -> Plan {
        let function =
            AggregateFunction::resolve(self.pick(&["count", "max"]), &[Some(Int8)]).unwrap();
        let arguments = vec![self.below(input.width())];
        let call =
            AggregateCall { function, arguments, distinct: false, filter: None, order: vec![] };
        Plan::Aggregate(Aggregate { input: input.into(), group, calls: vec![call] })
    }

    fn first_rows(&mut self, input: Plan) -> Plan {
        let (width, with_ties) = (input.width(), self.below(3) == 0);
        let (order, input) = (self.order(width, !with_ties), Box::new(input));
        let (limit, offset) =
            (self.pick(&[1, 1, 2]), self.pick(&[0, 0, 1]) * u64::from(!with_ties));
        if self.below(2) == 0 {
            let (partition, limit) = (self.columns(width), Some(limit));
            return Plan::TopN(TopN {
                input,
                partition,
                order,
                ties: vec![],
                limit,
                offset,
                with_ties,
            });
        }
        let is_variable = self.arguments > 0 && self.below(4) == 0;
        Plan::Limit {
            ties: if with_ties { order.clone() } else { Vec::new() },
            input: Box::new(Plan::Sort { input, keys: order }),
            limit: Some(if is_variable { self.argument() } else { integer(Some(limit as i64)) }),
            offset: (offset > 0).then(|| integer(Some(1))),
        }
    }

    fn window(&mut self, input: Plan) -> Plan {
        let count = WindowFunction::Aggregate(AggregateFunction::resolve("count", &[]).unwrap());
        let function = self.pick(&[WindowFunction::RowNumber, WindowFunction::Rank, count]);
        let width = input.width();
        let order = self.order(width, function == WindowFunction::RowNumber);
        let frame = Frame {
            units: FrameUnits::Range,
            start: FrameBound::UnboundedPreceding,
            end: FrameBound::CurrentRow,
            exclusion: FrameExclusion::NoOthers,
            zone: TimeZone::UTC,
        };
        let call =
            WindowCall { function, arguments: vec![], filter: None, ignore_nulls: false, frame };
        let (input, partition) = (Box::new(input), self.columns(width));
        let window = Window { input, partition, order, ties: Vec::new(), calls: vec![call] };
        let bound = integer(self.value());
        let test = self.comparison(Expr::column(width, Int8), bound);
        Plan::Window(window).filter((self.below(3) > 0).then_some(test))
    }

    /// A subquery and what reads its result.
    fn subquery(&mut self, left: Plan, depth: usize) -> Plan {
        use ApplyKind::{Any, Exists, Inner, Left, Scalar};
        let (kind, width) =
            (self.pick(&[Inner, Left, Scalar, Scalar, Exists, Any, Any]), left.width());
        let arguments: Vec<Expr> = (0..=self.below(2)).map(|_| self.scalar(width)).collect();
        let guard =
            (!matches!(kind, Inner | Left) && self.below(4) == 0).then(|| self.predicate(width));
        let enclosing = self.arguments;
        self.arguments = if self.below(4) == 0 { 0 } else { arguments.len() };
        let mut right = self.plan(depth);
        let mut value = self.scalar(right.width());
        if kind == Scalar && self.below(3) == 0 {
            value = operator("/", integer(Some(2)), value);
        }
        self.arguments = arguments.len();
        right = match kind {
            Scalar if self.below(2) == 0 => self.aggregate(right.project(vec![value]), Vec::new()),
            Scalar => right.project(vec![value]),
            Any => {
                let sought = self.argument();
                let mut fields = vec![self.comparison(sought, value)];
                if self.below(3) == 0 {
                    fields.push(operator("=", self.argument(), self.scalar(right.width())));
                }
                right.project(vec![Expr::and(fields)])
            }
            _ => right,
        };
        self.arguments = enclosing;

        let mut outputs = left.columns();
        let (left, right) = (Box::new(left), Box::new(right));
        let plan = Plan::Apply(Apply { kind, left, right, arguments, guard: guard.clone() });
        let result = plan.columns().swap_remove(width);
        let test = match kind {
            Inner | Left => return plan,
            Scalar => {
                let other = self.scalar(width);
                self.comparison(other, result.clone())
            }
            _ if self.below(2) == 0 => result.clone().negate(),
            _ => result.clone(),
        };
        let guarded =
            |value| guard.iter().fold(value, |value, guard| case([(guard.clone(), value)]));
        if self.below(2) == 0 {
            return plan.filter([guarded(test)]).project(outputs);
        }
        let number = case([(test.clone(), integer(Some(1))), (test.negate(), integer(Some(0)))]);
        outputs.push(guarded(if kind == Scalar { result } else { number }));
        plan.project(outputs)
    }
}

fn scan(relation: usize, names: &[&str], key: &[usize]) -> Scan {
    Scan {
        relation: ObjectId(relation as u32),
        name: format!("t{relation}"),
        fields: names.iter().map(|name| Field::new(*name, Int8)).collect(),
        key: key.to_vec(),
        append_only: false,
        watermarked: Vec::new(),
        used: vec![true; names.len()],
        lookup: Vec::new(),
        range: [Unbounded, Unbounded],
        indexes: Vec::new(),
    }
}

fn integer(value: Value) -> Expr {
    Expr::constant(value.map_or(Datum::Null, Datum::Int), Int8)
}

fn operator(name: &str, left: Expr, right: Expr) -> Expr {
    Expr::operator(name, vec![left, right], &TimeZone::UTC).unwrap()
}

fn case<const N: usize>(branches: [(Expr, Expr); N]) -> Expr {
    let otherwise = Box::new(Expr::null(branches[0].1.data_type().clone()));
    Expr::Case { branches: branches.into(), otherwise }
}
