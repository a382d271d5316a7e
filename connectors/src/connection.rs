//! The way to another system, apart from anything that is read or written there.
