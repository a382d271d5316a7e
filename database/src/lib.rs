//! The whole database behind one API.
