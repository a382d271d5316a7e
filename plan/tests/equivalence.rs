//! Random plans give the same rows before and after optimization, and a view's key is unique.
//!
//! The rows come from a naive interpreter that takes every liberty a scan is allowed.

use std::collections::{BTreeMap, BTreeSet};

use freshet_expr::{AggregateFunction, Expr, OnError, Test, evaluate};
use freshet_plan::{Aggregate, AggregateCall, Join, JoinKind, ObjectId, Plan, Scan};
use freshet_plan::{optimize, optimize_view};
use freshet_types::DataType::{Bool, Int8};
use freshet_types::{Datum, Field, row, text};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// Every column is a bigint, or a boolean as 0 or 1.
type Row = Vec<Option<i64>>;

const KEYS: [&[usize]; 3] = [&[0], &[1, 0], &[]];

fn integer(value: Option<i64>) -> Expr {
    Expr::constant(value.map_or(Datum::Null, Datum::Int), Int8)
}

fn value(expr: &Expr, row: &Row) -> Option<i64> {
    let mut expr = expr.clone();
    expr.rewrite(&mut |node| {
        if let Some(column) = node.as_column() {
            *node = match node.data_type() {
                Bool => row[column].map_or(Expr::null(Bool), |value| Expr::boolean(value == 1)),
                _ => integer(row[column]),
            };
        }
    });
    let mut packed = Vec::new();
    evaluate(&[expr], &mut packed, &mut OnError::Raise).unwrap();
    match row::datum(&packed, 0) {
        Datum::Int(value) => Some(value),
        Datum::Bool(value) => Some(value.into()),
        _ => None,
    }
}

fn run(plan: &Plan, tables: &[Vec<Row>]) -> Vec<Row> {
    let values = |exprs: &[Expr], row: &Row| exprs.iter().map(|expr| value(expr, row)).collect();
    let mut rows: Vec<Row> = match plan {
        Plan::Scan(scan) => {
            let sought: Row = values(&scan.lookup, &Row::new());
            let found = |row: &&Row| scan.key.iter().zip(&sought).all(|(&c, v)| row[c] == *v);
            let read =
                |row: &Row| row.iter().zip(&scan.used).map(|(v, &u)| v.filter(|_| u)).collect();
            tables[scan.relation.0 as usize].iter().filter(found).map(read).collect()
        }
        Plan::Values { rows, .. } => rows.iter().map(|row| values(row, &Row::new())).collect(),
        Plan::Filter { input, predicate } => {
            run(input, tables).into_iter().filter(|row| value(predicate, row) == Some(1)).collect()
        }
        Plan::Project { input, outputs } => {
            run(input, tables).iter().map(|row| values(outputs, row)).collect()
        }
        Plan::Join(join) => run_join(join, tables),
        Plan::Aggregate(Aggregate { input, group, calls }) => {
            let mut groups: BTreeMap<Row, Vec<Row>> = BTreeMap::new();
            groups.extend(group.is_empty().then(Default::default));
            for row in run(input, tables) {
                groups.entry(group.iter().map(|&c| row[c]).collect()).or_default().push(row);
            }
            let result = |(key, rows): (Row, Vec<Row>)| {
                let count = |c: usize| Some(rows.iter().flat_map(|row| row[c]).count() as i64);
                key.into_iter().chain(calls.iter().map(|call| count(call.arguments[0]))).collect()
            };
            groups.into_iter().map(result).collect()
        }
        _ => unreachable!("none is generated"),
    };
    rows.sort();
    rows
}

fn run_join(join: &Join, tables: &[Vec<Row>]) -> Vec<Row> {
    let (left, right) = (run(&join.left, tables), run(&join.right, tables));
    let pair = |l: &Row, r: &Row| [&l[..], r].concat();
    let meet = |l: &Row, r: &Row| {
        join.keys.iter().all(|&(a, b)| l[a].is_some() && l[a] == r[b])
            && join.residual.iter().all(|residual| value(residual, &pair(l, r)) == Some(1))
    };
    let mut rows = Vec::new();
    for l in &left {
        let before = rows.len();
        rows.extend(right.iter().filter(|r| meet(l, r)).map(|r| pair(l, r)));
        if rows.len() == before && join.kind.preserves()[0] {
            rows.push(pair(l, &vec![None; join.right.width()]));
        }
    }
    if join.kind.preserves()[1] {
        let alone = right.iter().filter(|r| !left.iter().any(|l| meet(l, r)));
        rows.extend(alone.map(|r| pair(&vec![None; join.left.width()], r)));
    }
    rows
}

struct Generator(StdRng);

impl Generator {
    fn below(&mut self, bound: usize) -> usize {
        self.0.random_range(0..bound)
    }

    fn value(&mut self) -> Option<i64> {
        [None, Some(0), Some(1)][self.below(3)]
    }

    /// Keys may be NULL, as a view's are.
    fn table(&mut self, key: &[usize]) -> Vec<Row> {
        let rows = (0..self.below(5)).map(|_| vec![self.value(), self.value(), self.value()]);
        let by_key = rows.map(|row| (key.iter().map(|&c| row[c]).collect::<Row>(), row));
        BTreeMap::from_iter(by_key).into_values().collect()
    }

    fn operator(&mut self, name: &str, width: usize) -> Expr {
        let operands = vec![self.scalar(width), self.scalar(width)];
        Expr::operator(name, operands, &text::Style::default().time_zone).unwrap()
    }

    fn scalar(&mut self, width: usize) -> Expr {
        match self.below(10) {
            0 => integer(self.value()),
            1 => self.operator("+", width),
            2 => Expr::Coalesce(vec![self.scalar(width), integer(Some(1))]),
            _ => Expr::column(self.below(width), Int8),
        }
    }

    fn predicate(&mut self, width: usize) -> Expr {
        match self.below(10) {
            0 | 1 => Expr::and([self.predicate(width), self.predicate(width)]),
            2 => Expr::or([self.predicate(width), self.predicate(width)]),
            3 => self.scalar(width).test(Test::IsNull),
            4 => self.operator("<=", width),
            _ => self.operator("=", width),
        }
    }

    fn leaf(&mut self) -> Plan {
        let table = self.below(KEYS.len() + 1);
        let Some(key) = KEYS.get(table) else {
            let rows = (0..self.below(3)).map(|_| vec![integer(self.value())]).collect();
            return Plan::Values { rows, types: vec![Int8] };
        };
        Plan::Scan(Scan {
            relation: ObjectId(table as u32),
            name: format!("t{table}"),
            fields: ["a", "b", "c"].map(|name| Field::new(name, Int8)).into(),
            key: key.to_vec(),
            append_only: false,
            used: vec![true; 3],
            lookup: Vec::new(),
            range: [std::ops::Bound::Unbounded, std::ops::Bound::Unbounded],
            indexes: Vec::new(),
        })
    }

    fn plan(&mut self, depth: usize) -> Plan {
        if depth == 0 {
            return self.leaf();
        }
        let input = self.plan(depth - 1);
        let width = input.width();
        match self.below(9) {
            0..=2 => input.filter([self.predicate(width)]),
            3 => input.project((0..=self.below(3)).map(|_| self.scalar(width)).collect()),
            4 => {
                let group = (0..width).filter(|_| self.below(3) == 0).collect();
                let function = AggregateFunction::resolve("count", &[Some(Int8)]).unwrap();
                let arguments = vec![self.below(width)];
                let calls = vec![AggregateCall {
                    function,
                    arguments,
                    distinct: false,
                    filter: None,
                    order: vec![],
                }];
                Plan::Aggregate(Aggregate { input: input.into(), group, calls })
            }
            _ => {
                use JoinKind::{Full, Inner, Left, Right};
                let right_depth = self.below(depth.min(3));
                let right = self.plan(right_depth);
                let condition = self.predicate(width + right.width());
                input.join([Inner, Inner, Left, Right, Full][self.below(5)], right, Some(condition))
            }
        }
    }
}

#[test]
fn optimization_keeps_the_rows_and_keys_are_unique() {
    let mut with_rows = 0;
    for seed in 0..3000 {
        let mut generator = Generator(StdRng::seed_from_u64(seed));
        let tables = KEYS.map(|key| generator.table(key));
        let plan = generator.plan(1 + seed as usize % 4);
        let describe = |plan: &Plan| format!("seed {seed}\n{}", plan.explain().join("\n"));
        let expected = run(&plan, &tables);
        with_rows += usize::from(!expected.is_empty());

        let once = optimize(plan.clone());
        assert_eq!(once.types(), plan.types(), "{}", describe(&once));
        assert_eq!(run(&once, &tables), expected, "{}", describe(&once));

        let view = optimize_view(plan.clone()).unwrap();
        let rows = run(&view.plan, &tables);
        let visible: Vec<Row> = rows.iter().map(|row| row[..plan.width()].to_vec()).collect();
        assert_eq!(visible, expected, "{}", describe(&view.plan));
        let keys = rows.iter().map(|row| view.key.iter().map(|&c| row[c]).collect::<Row>());
        assert_eq!(BTreeSet::from_iter(keys).len(), rows.len(), "{}", describe(&view.plan));
        assert!((plan.width()..view.plan.width()).all(|hidden| view.key.contains(&hidden)));
    }
    assert!(with_rows > 1000, "only {with_rows} plans gave rows");
}
