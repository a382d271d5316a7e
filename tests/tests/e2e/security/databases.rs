//! Databases share a server and its users, and nothing else.

use super::log_in;
use crate::support::{refused, restart, start};

#[test]
fn each_database_has_its_own_objects() {
    let (mut server, dev) = start();
    dev.execute("CREATE USER ann");
    dev.execute("CREATE DATABASE shop OWNER ann ENCODING 'UTF8'");
    refused(&dev, "CREATE DATABASE shop", "42P04");
    refused(&dev, "CREATE DATABASE old ENCODING 'LATIN1'", "0A000");
    let shop = log_in(&server, "ann", "unused", "shop").unwrap();
    for (sql, value) in [(&dev, 1), (&shop, 2)] {
        sql.execute(
            "CREATE SCHEMA s; CREATE TABLE s.t (a int);
             CREATE MATERIALIZED VIEW total AS SELECT sum(a) FROM s.t",
        );
        sql.execute(&format!("INSERT INTO s.t VALUES ({value})"));
    }
    shop.execute("ALTER SCHEMA s RENAME TO moved");

    let dev = restart(&mut server, 2);
    let shop = log_in(&server, "ann", "unused", "shop").unwrap();
    assert_eq!(dev.lines("SHOW DATABASES"), ["dev", "shop"]);
    assert_eq!(dev.value("SELECT a FROM dev.s.t"), "1");
    assert_eq!(shop.value("SELECT * FROM shop.public.total"), "2");
    assert_eq!(shop.value("SELECT current_database()"), "shop");
    assert_eq!(dev.value("SELECT count(*) FROM freshet.views"), "1");
    assert_eq!(dev.value("SELECT count(*) FROM pg_namespace WHERE nspname = 'moved'"), "0");
    refused(&dev, "SELECT * FROM moved.t", "42P01");
    refused(&dev, "SELECT * FROM shop.moved.t", "0A000");

    refused(&shop, "DROP DATABASE shop", "55006");
    refused(&shop, "DROP DATABASE dev", "42501");
    refused(&dev, "DROP USER ann", "2BP01");
    dev.execute("DROP DATABASE shop");
    refused(&shop, "CREATE TABLE t (a int)", "3D000");
    assert_eq!(dev.value("SELECT * FROM total"), "1");
    dev.execute("CREATE DATABASE shop");
    let shop = log_in(&server, "root", "unused", "shop").unwrap();
    refused(&shop, "SELECT * FROM total", "42P01");
}

#[test]
fn connecting_takes_a_privilege_that_everyone_starts_with() {
    let (mut server, root) = start();
    root.execute("CREATE USER ann; CREATE USER bob");
    root.execute(
        "REVOKE CONNECT ON DATABASE dev FROM PUBLIC; GRANT CONNECT ON DATABASE dev TO ann",
    );
    restart(&mut server, 1);
    let refusal = |user, database| log_in(&server, user, "unused", database).err();
    assert_eq!(refusal("ann", "dev"), None);
    assert_eq!(refusal("bob", "dev").as_deref(), Some("42501"));
    assert_eq!(refusal("ann", "none").as_deref(), Some("3D000"));
}
