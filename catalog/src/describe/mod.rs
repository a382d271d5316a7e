//! What the catalog functions say of objects.
