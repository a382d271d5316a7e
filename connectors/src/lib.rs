//! Transports and formats for sources and sinks.
