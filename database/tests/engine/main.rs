//! Tests of the engine through SQL, with no sockets and no other systems.

mod cases;
mod faults;
mod harness;
mod limits;
mod model;
mod recomputation;
