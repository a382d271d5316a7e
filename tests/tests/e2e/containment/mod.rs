//! One failure, of a disk, a view, a connection or another system, affects only what needs it.

mod exits;
mod full_disk;
mod large_keys;
mod outside;
mod panics;
mod power;
mod runaway;
