//! SQL text to statement, statement to plan.
