//! The overloads of the functions that an [`crate::Environment`] evaluates.

use freshet_types::DataType::{self, *};
use freshet_types::{Field, Reg as Named};

use crate::function::{Definition, Syntax, Table};
use crate::{Expr, Extent, Guarded, Inquiry};

const REGCLASS: DataType = Reg(Named::Class);
const GRANTS: &str = "grants";

impl Expr {
    /// The rows of `aclexplode` of this `aclitem[]`, as an array: a set function has no environment.
    pub fn grants(self) -> Expr {
        let result = crate::Function::only(GRANTS).0.result.data_type();
        Expr::internal(GRANTS, vec![self], result.expect("it is not polymorphic").clone())
    }
}

pub(super) fn register(table: &mut Table) {
    register_names(table);
    register_definitions(table);
    register_privileges(table);
    register_session(table);
    register_locks(table);
}

impl Table {
    fn inquire(
        &mut self,
        name: &'static str,
        parameters: &[DataType],
        result: DataType,
        inquiry: Inquiry,
    ) -> &mut Definition {
        let definition = self.add(name, [] as [DataType; 0], result, move |a, context| {
            context.environment()?.answer(inquiry, a, context.arena)
        });
        definition.parameters = parameters.iter().map(Into::into).collect();
        definition.needs_environment = true;
        definition
    }
}

fn register_names(table: &mut Table) {
    table.inquire("format_type", &[Oid, Int4], Text, Inquiry::FormatType).sees_nulls().infallible();
    table.inquire("pg_get_userbyid", &[Oid], Name, Inquiry::UserName).infallible();
    for (name, reg) in [
        ("pg_table_is_visible", Named::Class),
        ("pg_type_is_visible", Named::Type),
        ("pg_function_is_visible", Named::Proc),
    ] {
        table.inquire(name, &[Oid], Bool, Inquiry::IsVisible(reg)).infallible();
    }
    for (name, reg) in [
        ("to_regclass", Named::Class),
        ("to_regtype", Named::Type),
        ("to_regproc", Named::Proc),
        ("to_regprocedure", Named::Procedure),
        ("to_regnamespace", Named::Namespace),
        ("to_regrole", Named::Role),
    ] {
        table.inquire(name, &[Text], Reg(reg), Inquiry::ToReg(reg));
    }
    table.inquire("pg_relation_is_publishable", &[REGCLASS], Bool, Inquiry::IsPublishable);
    table.inquire("pg_get_serial_sequence", &[Text, Text], Text, Inquiry::SerialSequence);
    for (name, extent) in [
        ("pg_relation_size", Extent::Relation),
        ("pg_table_size", Extent::Relation),
        ("pg_indexes_size", Extent::Indexes),
        ("pg_total_relation_size", Extent::Total),
    ] {
        table.inquire(name, &[REGCLASS], Int8, Inquiry::Size(extent));
    }
    for database in [Oid, Name] {
        table.inquire("pg_database_size", &[database], Int8, Inquiry::Size(Extent::Database));
    }
}

fn register_definitions(table: &mut Table) {
    let by_oid: [(_, &[&[DataType]], _); 11] = [
        ("pg_get_indexdef", &[&[Oid], &[Oid, Int4, Bool]], Inquiry::IndexDefinition),
        ("pg_get_constraintdef", &[&[Oid], &[Oid, Bool]], Inquiry::ConstraintDefinition),
        ("pg_get_viewdef", &[&[Oid], &[Oid, Bool], &[Oid, Int4]], Inquiry::ViewDefinition),
        ("pg_get_ruledef", &[&[Oid], &[Oid, Bool]], Inquiry::RuleDefinition),
        ("pg_get_functiondef", &[&[Oid]], Inquiry::FunctionDefinition),
        ("pg_get_function_arguments", &[&[Oid]], Inquiry::FunctionArguments),
        ("pg_get_function_identity_arguments", &[&[Oid]], Inquiry::FunctionArguments),
        ("pg_get_function_result", &[&[Oid]], Inquiry::FunctionResult),
        ("obj_description", &[&[Oid], &[Oid, Name]], Inquiry::ObjectComment),
        ("shobj_description", &[&[Oid, Name]], Inquiry::SharedObjectComment),
        ("col_description", &[&[Oid, Int4]], Inquiry::ColumnComment),
    ];
    for (name, overloads, inquiry) in by_oid {
        for parameters in overloads {
            table.inquire(name, parameters, Text, inquiry).infallible();
        }
    }
    table.inquire("pg_get_viewdef", &[Text], Text, Inquiry::ViewDefinition);
    table.inquire("pg_get_viewdef", &[Text, Bool], Text, Inquiry::ViewDefinition);
}

fn register_privileges(table: &mut Table) {
    for user in [&[][..], &[Name], &[Oid]] {
        let after_user = |rest: &[DataType]| [user, rest].concat();
        for object in [Text, Oid] {
            for (name, guarded) in [
                ("has_table_privilege", Guarded::Table),
                ("has_any_column_privilege", Guarded::AnyColumn),
                ("has_schema_privilege", Guarded::Schema),
                ("has_database_privilege", Guarded::Database),
                ("has_function_privilege", Guarded::Function),
                ("has_type_privilege", Guarded::Type),
            ] {
                let parameters = after_user(&[object.clone(), Text]);
                table.inquire(name, &parameters, Bool, Inquiry::HasPrivilege(guarded));
            }
            for column in [Text, Int2] {
                let parameters = after_user(&[object.clone(), column, Text]);
                let inquiry = Inquiry::HasPrivilege(Guarded::Column);
                table.inquire("has_column_privilege", &parameters, Bool, inquiry);
            }
        }
        for role in [Name, Oid] {
            table.inquire("pg_has_role", &after_user(&[role, Text]), Bool, Inquiry::HasRole);
        }
    }
    let items = DataType::array(AclItem);
    table.inquire("acldefault", &[InternalChar, Oid], items.clone(), Inquiry::DefaultPrivileges);

    let columns =
        [("grantor", Oid), ("grantee", Oid), ("privilege_type", Text), ("is_grantable", Bool)];
    let fields = columns.iter().map(|(name, data_type)| Field::new(*name, data_type.clone()));
    let grants = DataType::array(DataType::structure(fields.collect()));
    table.inquire(GRANTS, &[items], grants, Inquiry::ExplodePrivileges).written(Syntax::Internal);
}

fn register_session(table: &mut Table) {
    table.inquire("pg_backend_pid", &[], Int4, Inquiry::BackendId).infallible();
    table.inquire("pg_my_temp_schema", &[], Oid, Inquiry::TemporarySchema).infallible();
    table.inquire("pg_is_other_temp_schema", &[Oid], Bool, Inquiry::IsOtherTemporary).infallible();
    table.inquire("pg_postmaster_start_time", &[], Timestamptz, Inquiry::StartTime).infallible();
    table.inquire("pg_sleep", &[Float8], Void, Inquiry::Sleep).volatile();
    table.inquire("current_setting", &[Text], Text, Inquiry::CurrentSetting);
    table.inquire("current_setting", &[Text, Bool], Text, Inquiry::CurrentSetting);
    table
        .inquire("set_config", &[Text, Text, Bool], Text, Inquiry::SetSetting)
        .sees_nulls()
        .volatile();
}

fn register_locks(table: &mut Table) {
    let lock = |is_shared, waits, ends_with_transaction| {
        let result = if waits { Void } else { Bool };
        (result, Inquiry::Lock { is_shared, waits, ends_with_transaction })
    };
    for (name, (result, inquiry)) in [
        ("pg_advisory_lock", lock(false, true, false)),
        ("pg_advisory_lock_shared", lock(true, true, false)),
        ("pg_advisory_xact_lock", lock(false, true, true)),
        ("pg_advisory_xact_lock_shared", lock(true, true, true)),
        ("pg_try_advisory_lock", lock(false, false, false)),
        ("pg_try_advisory_lock_shared", lock(true, false, false)),
        ("pg_try_advisory_xact_lock", lock(false, false, true)),
        ("pg_try_advisory_xact_lock_shared", lock(true, false, true)),
        ("pg_advisory_unlock", (Bool, Inquiry::Unlock { is_shared: false })),
        ("pg_advisory_unlock_shared", (Bool, Inquiry::Unlock { is_shared: true })),
    ] {
        table.inquire(name, &[Int8], result.clone(), inquiry).volatile();
        table.inquire(name, &[Int4, Int4], result, inquiry).volatile();
    }
    table.inquire("pg_advisory_unlock_all", &[], Void, Inquiry::UnlockAll).volatile();
}
