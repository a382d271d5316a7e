//! The plan for a join, whose right side may be lateral and whose condition may hold subqueries.

use freshet_expr::Expr;
use freshet_plan::{ApplyKind, JoinKind, Plan};
use freshet_types::{DataType, Result};

use crate::bind::Binder;

impl Binder<'_> {
    /// The left columns and then the right ones. `condition` is over that row. Only an inner or a
    /// left join may be lateral.
    pub(super) fn pair(
        &mut self,
        left: Plan,
        kind: JoinKind,
        mut right: Plan,
        condition: Option<Expr>,
    ) -> Result<Plan> {
        match (kind, self.outer.column_read_by(&mut right).is_some(), condition) {
            (JoinKind::Inner, true, condition) => {
                self.filter(self.apply(ApplyKind::Inner, left, right), condition)
            }
            (_, true, condition) => self.search(ApplyKind::Left, left, right, condition),
            (_, false, Some(condition)) if self.has_subquery(&condition) => match kind {
                JoinKind::Inner => self.filter(left.join(kind, right, None), Some(condition)),
                _ => self.outer_join([left, right], kind, condition),
            },
            (_, false, condition) => Ok(left.join(kind, right, condition)),
        }
    }

    /// For each left row, looks for the right rows that meet the condition.
    fn search(
        &mut self,
        kind: ApplyKind,
        left: Plan,
        right: Plan,
        mut condition: Option<Expr>,
    ) -> Result<Plan> {
        let (width, depth) = (left.width(), self.outer.depth());
        if let Some(condition) = &mut condition {
            condition.rewrite(&mut |node| match node {
                Expr::Column { index, .. } if *index >= width => *index -= width,
                Expr::Column { .. } => *node = self.outer.free(depth, node.clone()),
                _ => {}
            });
        }
        let right = self.filter(right, condition)?;
        Ok(self.apply(kind, left, right))
    }

    /// An outer join with subqueries in its condition. Where each reads only one side it is computed
    /// on that side, and the join stays a plain one.
    fn outer_join(&mut self, sides: [Plan; 2], kind: JoinKind, condition: Expr) -> Result<Plan> {
        let widths = [sides[0].width(), sides[1].width()];
        let mut conjuncts = condition.clone().into_conjuncts();
        let mut moved = Vec::new();
        if !conjuncts.iter_mut().all(|conjunct| self.move_to_sides(conjunct, widths, &mut moved)) {
            return self.outer_join_by_search(sides, kind, condition);
        }
        let mut outputs = [sides[0].columns(), sides[1].columns()];
        let original = (0..2).flat_map(|side| (0..widths[side]).map(move |index| (side, index)));
        let mut places: Vec<(usize, usize)> = original.collect();
        for (side, mut expr) in moved {
            expr.remap_columns(|index| index - side * widths[0]);
            places.push((side, outputs[side].len()));
            outputs[side].push(expr);
        }
        let boundary = outputs[0].len();
        let place = |index: usize| places[index].0 * boundary + places[index].1;
        let mut condition = Expr::and(conjuncts);
        condition.remap_columns(place);
        let ([left, right], [left_outputs, right_outputs]) = (sides, outputs);
        let (left, right) =
            (self.project(left, left_outputs)?, self.project(right, right_outputs)?);
        Ok(left.join(kind, right, Some(condition)).select((0..widths[0] + widths[1]).map(place)))
    }

    /// Replaces each largest part that has a subquery and reads one side by a column past the
    /// joined row, and lists it with its side. False if a subquery cannot be moved.
    fn move_to_sides(
        &self,
        expr: &mut Expr,
        widths: [usize; 2],
        moved: &mut Vec<(usize, Expr)>,
    ) -> bool {
        if !self.has_subquery(expr) {
            return true;
        }
        let columns = expr.columns();
        let reads_left = columns.first().is_some_and(|&first| first < widths[0]);
        if reads_left && columns.last().is_some_and(|&last| last >= widths[0]) {
            // Under CASE, OR and the like, a subquery would lose its guard.
            return matches!(expr, Expr::Call { .. } | Expr::Cast { .. })
                && expr.children_mut().all(|child| self.move_to_sides(child, widths, moved));
        }
        let column = Expr::column(widths[0] + widths[1] + moved.len(), expr.data_type().clone());
        moved.push((usize::from(!reads_left), std::mem::replace(expr, column)));
        true
    }

    fn outer_join_by_search(
        &mut self,
        [left, right]: [Plan; 2],
        kind: JoinKind,
        condition: Expr,
    ) -> Result<Plan> {
        let (width, right_width) = (left.width(), right.width());
        let mut swapped = condition.clone();
        swapped.remap_columns(|index| index.checked_sub(width).unwrap_or(index + right_width));
        if kind == JoinKind::Left {
            return self.search(ApplyKind::Left, left, right, Some(condition));
        }
        if kind == JoinKind::Right {
            let plan = self.search(ApplyKind::Left, right, left, Some(swapped))?;
            return Ok(plan.select((right_width..right_width + width).chain(0..right_width)));
        }
        // A full join is a left join, and the right rows that have no partner.
        let padded = left.types().into_iter().map(Expr::null).chain(right.columns()).collect();
        let copies = (self.copy_plan(&left)?, self.copy_plan(&right)?);
        let tested = self.search(ApplyKind::Exists, copies.1, copies.0, Some(swapped))?;
        let alone = tested.filter([Expr::column(right_width, DataType::Bool).negate()]);
        let matched = self.search(ApplyKind::Left, left, right, Some(condition))?;
        Ok(Plan::Union(vec![matched, alone.project(padded)]))
    }
}
