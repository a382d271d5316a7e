//! Removes the columns that nothing reads, and the operators that give nothing else.
//!
//! Operators that keep their input rows have them cut to exactly what is needed. A scan keeps its
//! width and only learns which columns are used.

use freshet_expr::Expr;

use super::{Target, dynamic_filter, inline};
use crate::edit::Columns;
use crate::{Apply, ApplyKind, AsOfJoin, Join, JoinKind, Plan, TemporalJoin};

pub(super) fn run(plan: &mut Plan, target: Target) {
    target.keep_all(plan);
}

/// The former positions of the columns that a plan still gives, in ascending order.
struct Kept(Vec<usize>);

impl Kept {
    fn position(&self, former: usize) -> usize {
        self.0.binary_search(&former).expect("a needed column is kept")
    }

    fn renumber(&self, expr: &mut Expr) {
        expr.remap_columns(|column| self.position(column));
    }
}

impl Target {
    fn keep_all(self, plan: &mut Plan) -> Kept {
        self.prune(plan, (0..plan.width()).collect())
    }

    /// Leaves `plan` with the needed columns and no others.
    fn narrow(self, plan: &mut Plan, needed: Columns) -> Kept {
        let kept = self.prune(plan, needed.clone());
        if kept.0.len() > needed.len() {
            *plan = plan.take().select(needed.iter().map(|&column| kept.position(column)));
        }
        Kept(Vec::from_iter(needed))
    }

    /// Leaves `plan` with the needed columns and perhaps others.
    fn prune(self, plan: &mut Plan, mut needed: Columns) -> Kept {
        self.drop_unneeded(plan, &needed);
        match plan {
            Plan::Scan(scan) => {
                scan.used = (0..scan.fields.len()).map(|column| needed.contains(&column)).collect();
                Kept((0..scan.fields.len()).collect())
            }
            Plan::Values { rows, types } => {
                rows.iter_mut().for_each(|row| retain(row, &needed, 0));
                retain(types, &needed, 0);
                Kept(Vec::from_iter(needed))
            }
            Plan::Filter { input, predicate } => {
                needed.extend(predicate.columns());
                let kept = self.prune(input, needed);
                kept.renumber(predicate);
                kept
            }
            Plan::Project { input, outputs } => {
                needed.extend((0..outputs.len()).filter(|&at| inline::has_effect(&outputs[at])));
                retain(outputs, &needed, 0);
                let kept = self.prune(input, outputs.iter().flat_map(Expr::columns).collect());
                outputs.iter_mut().for_each(|output| kept.renumber(output));
                Kept(Vec::from_iter(needed))
            }
            Plan::Join(join) => self.prune_join(join, needed),
            Plan::AsOfJoin(join) => self.prune_as_of_join(join, needed),
            Plan::TemporalJoin(join) => self.prune_temporal_join(join, needed),
            Plan::Apply(apply) => self.prune_apply(apply, needed),
            Plan::Union(inputs) => {
                inputs.iter_mut().for_each(|input| _ = self.narrow(input, needed.clone()));
                Kept(Vec::from_iter(needed))
            }
            Plan::With { value, body, .. } => {
                self.keep_all(value);
                self.prune(body, needed)
            }
            Plan::Recursive { .. } | Plan::Shared { .. } | Plan::Clock(_) => {
                plan.inputs_mut().into_iter().for_each(|input| _ = self.keep_all(input));
                Kept((0..plan.width()).collect())
            }
            _ => self.prune_by_own_columns(plan, needed),
        }
    }

    /// Replaces the operators whose own columns are not needed. The others keep their positions.
    fn drop_unneeded(self, plan: &mut Plan, needed: &Columns) {
        let adds_nothing = |input: &Plan| needed.range(input.width()..).next().is_none();
        loop {
            *plan = match plan {
                Plan::Window(window) if adds_nothing(&window.input) => window.input.take(),
                Plan::Join(Join { kind: JoinKind::Mark, left, .. })
                | Plan::Apply(Apply {
                    kind: ApplyKind::Scalar | ApplyKind::Exists | ApplyKind::Any,
                    left,
                    ..
                }) if adds_nothing(left) => left.take(),
                Plan::Join(join) if self == Target::View => {
                    match dynamic_filter::replace(join, needed) {
                        Some(filter) => filter,
                        None => return,
                    }
                }
                _ => return,
            };
        }
    }

    /// Prunes an operator that names the columns of its first input by position alone.
    fn prune_by_own_columns(self, plan: &mut Plan, mut needed: Columns) -> Kept {
        let width = plan.first_input().width();
        let passed = if matches!(plan, Plan::Aggregate(_)) { 0 } else { width };
        match plan {
            Plan::Aggregate(aggregate) => {
                needed.extend(0..aggregate.group.len());
                retain(&mut aggregate.calls, &needed, aggregate.group.len());
            }
            Plan::Window(window) => retain(&mut window.calls, &needed, width),
            Plan::ProjectSet { .. } => needed.extend(width..plan.width()),
            Plan::DynamicFilter(filter) => _ = self.keep_all(&mut filter.bound),
            _ => {}
        }
        let added = needed.split_off(&passed);
        needed.extend(plan.own_columns().into_iter().map(|column| *column));
        let mut kept = match plan {
            Plan::Limit { input, .. } => self.prune(input, needed),
            _ => self.narrow(plan.first_input(), needed),
        };
        plan.own_columns().into_iter().for_each(|column| *column = kept.position(*column));
        kept.0.retain(|&column| column < passed);
        kept.0.extend(added);
        kept
    }

    fn prune_join(self, join: &mut Join, mut needed: Columns) -> Kept {
        let boundary = join.left.width();
        if !join.kind.gives_pairs() {
            needed.remove(&boundary);
        }
        needed.extend(join.keys.iter().flat_map(|&(left, right)| [left, boundary + right]));
        needed.extend(join.residual.iter().flat_map(Expr::columns));
        let on_right = needed.range(boundary..).map(|column| column - boundary).collect();
        let mut left = self.narrow(&mut join.left, needed.range(..boundary).copied().collect());
        let right = self.narrow(&mut join.right, on_right);
        join.keys.iter_mut().for_each(|key| *key = (left.position(key.0), right.position(key.1)));
        let pairs = Kept(Vec::from_iter(needed));
        join.residual.iter_mut().for_each(|residual| pairs.renumber(residual));
        left.0.extend((join.kind == JoinKind::Mark).then_some(boundary));
        if join.kind.gives_pairs() { pairs } else { left }
    }

    fn prune_as_of_join(self, join: &mut AsOfJoin, mut needed: Columns) -> Kept {
        let AsOfJoin { left, right, keys: [left_keys, right_keys], times, ties, .. } = join;
        let (boundary, [left_time, right_time]) = (left.width(), times);
        let on_right = needed.split_off(&boundary).into_iter().map(|column| column - boundary);
        let mut kept = self.narrow_with(left, needed, left_keys.iter_mut().chain([left_time]));
        let named = right_keys.iter_mut().chain([right_time]).chain(ties);
        let on_right = self.narrow_with(right, on_right.collect(), named);
        kept.0.extend(on_right.0.into_iter().map(|column| boundary + column));
        kept
    }

    fn prune_temporal_join(self, join: &mut TemporalJoin, mut needed: Columns) -> Kept {
        let (boundary, stored) = (join.input.width(), join.relation.fields.len());
        let added = needed.split_off(&boundary);
        retain(&mut join.outputs, &added, boundary);
        join.mark_used_columns();
        let tested = join.residual.iter().flat_map(Expr::columns);
        needed.extend(tested.filter_map(|column| column.checked_sub(stored)));
        let named = join.keys.iter_mut().chain(&mut join.ties);
        let mut kept = self.narrow_with(&mut join.input, needed, named);
        let moved = |c: usize| c.checked_sub(stored).map_or(c, |own| stored + kept.position(own));
        join.residual.iter_mut().for_each(|residual| residual.remap_columns(moved));
        kept.0.extend(added);
        kept
    }

    /// As [`Target::narrow`], but keeps the `named` columns too, and renumbers them.
    fn narrow_with<'c>(
        self,
        plan: &mut Plan,
        mut needed: Columns,
        named: impl Iterator<Item = &'c mut usize>,
    ) -> Kept {
        let named: Vec<&mut usize> = named.collect();
        needed.extend(named.iter().map(|column| **column));
        let kept = self.narrow(plan, needed);
        named.into_iter().for_each(|column| *column = kept.position(*column));
        kept
    }

    fn prune_apply(self, apply: &mut Apply, mut needed: Columns) -> Kept {
        let boundary = apply.left.width();
        let added = needed.split_off(&boundary);
        let on_right = added.iter().filter(|_| apply.kind != ApplyKind::Exists);
        self.narrow(&mut apply.right, on_right.map(|column| column - boundary).collect());

        let mut used = Vec::new();
        apply.right.replace_outer(&mut |former, data_type| {
            let index = used.iter().position(|&known| known == former).unwrap_or_else(|| {
                used.push(former);
                used.len() - 1
            });
            Expr::Outer { index, data_type: data_type.clone() }
        });
        apply.arguments = used.into_iter().map(|former| apply.arguments[former].clone()).collect();

        needed.extend(apply.arguments.iter().chain(&apply.guard).flat_map(Expr::columns));
        let mut kept = self.narrow(&mut apply.left, needed);
        apply.arguments.iter_mut().chain(&mut apply.guard).for_each(|expr| kept.renumber(expr));
        kept.0.extend(added);
        kept
    }
}

/// Keeps the items that give needed columns, the first item giving column `first`.
fn retain<T>(items: &mut Vec<T>, needed: &Columns, first: usize) {
    let mut columns = first..;
    items.retain(|_| columns.next().is_some_and(|column| needed.contains(&column)));
}
