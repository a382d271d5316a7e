//! tokio-postgres, which sends and reads every value in binary.

use std::error::Error;

use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, private::BytesMut, to_sql_checked};

use super::examples::blocks;
use super::{Target, programs};

type Outcome<T> = Result<T, Box<dyn Error + Sync + Send>>;

/// A value of any type, as it travels.
#[derive(Debug)]
struct Binary(Vec<u8>);

impl FromSql<'_> for Binary {
    fn from_sql(_: &Type, bytes: &[u8]) -> Outcome<Binary> {
        Ok(Binary(bytes.to_vec()))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl ToSql for Binary {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Outcome<IsNull> {
        out.extend_from_slice(&self.0);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

async fn transcript(target: &Target) -> Outcome<Vec<String>> {
    let (mut client, connection) = target.sql.config().connect(tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    let mut seen = Vec::new();
    let values = std::fs::read_to_string(programs().join("values.tsv"))?;
    for (index, (name, text)) in values.lines().filter_map(|l| l.split_once('\t')).enumerate() {
        client.batch_execute(&format!("CREATE TABLE t{index} (v {name})")).await?;
        let value: Binary =
            client.query_one(&format!("SELECT $${text}$$::{name}"), &[]).await?.get(0);
        let insert = format!("INSERT INTO t{index} VALUES ($1) RETURNING v::text");
        let insert = client.prepare(&insert).await?;
        let stored: String = client.query_one(&insert, &[&value]).await?.get(0);
        seen.push(format!("{:?} {value:?} {stored}", insert.params()));
    }
    let transaction = client.transaction().await?;
    transaction.execute("DELETE FROM t0", &[]).await?;
    let error = transaction.query("SELECT 1 / $1", &[&0]).await.unwrap_err();
    seen.push(format!("{:?}", error.code()));
    transaction.rollback().await?;
    let counts = "SELECT (SELECT count(*) FROM t0), count(*) FROM pg_tables WHERE schemaname = $1";
    let row = client.query_one(counts, &[&"public"]).await?;
    seen.push(format!("{} {}", row.get::<_, i64>(0), row.get::<_, i64>(1)));
    Ok(seen)
}

#[test]
fn tokio_postgres_sees_what_postgresql_shows() {
    let Some(postgres) = Target::postgres() else { return };
    let [actual, expected] = [Target::freshet(), postgres]
        .map(|target| target.sql.block_on(transcript(&target)).unwrap());
    assert_eq!(actual, expected);
}

async fn example(address: &str) -> Outcome<i32> {
    let (client, connection) = tokio_postgres::connect(address, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    let answer: i32 = client.query_one("SELECT $1 * 7", &[&6]).await?.get(0);
    Ok(answer)
}

#[test]
fn the_example_connects() {
    let freshet = Target::freshet();
    let block = blocks("rust", freshet.port).remove(0);
    let (address, rest) = block.split_once('\n').unwrap();
    assert!(rest.lines().all(|line| include_str!("rust.rs").contains(line)), "`example` differs");
    assert_eq!(freshet.sql.block_on(example(address.split('"').nth(1).unwrap())).unwrap(), 42);
}
