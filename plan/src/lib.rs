//! The relational plan and its passes.
