//! Authenticated, encrypted links between the nodes of a cluster.
