//! SQL types, values, packed rows and keys.
