// pgx: every type in each way of running a query, a batch, COPY and a transaction.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var ctx = context.Background()

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func show(rows pgx.Rows, err error) {
	check(err)
	for rows.Next() {
		fmt.Println(must(rows.Values())...)
	}
	check(rows.Err())
}

func types(conn *pgx.Conn) {
	var columns, placeholders []string
	var texts []any
	for n, line := range strings.Split(strings.TrimSpace(string(must(os.ReadFile("../values.tsv")))), "\n") {
		name, text, _ := strings.Cut(line, "\t")
		columns = append(columns, fmt.Sprintf("c%d %s", n, name))
		placeholders = append(placeholders, fmt.Sprintf("$%d", n+1))
		texts = append(texts, text)
	}
	must(conn.Exec(ctx, "CREATE TABLE every ("+strings.Join(columns, ", ")+")"))
	insert := "INSERT INTO every VALUES (" + strings.Join(placeholders, ", ") + ") RETURNING *"
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeSimpleProtocol, pgx.QueryExecModeExec} {
		show(conn.Query(ctx, insert, append([]any{mode}, texts...)...))
	}
	values := must(pgx.CollectOneRow(must(conn.Query(ctx, "SELECT * FROM every")),
		func(row pgx.CollectableRow) ([]any, error) { return row.Values() }))
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheStatement, pgx.QueryExecModeDescribeExec} {
		show(conn.Query(ctx, insert, append([]any{mode}, values...)...))
	}
	show(conn.Query(ctx, `SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
		WHERE attrelid = $1::text::regclass AND attnum > 0 ORDER BY attnum`, "every"))
}

func transactions(conn *pgx.Conn) {
	check(pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		must(tx.Exec(ctx, "CREATE TABLE items (id int PRIMARY KEY, name text NOT NULL)"))
		rows := pgx.CopyFromRows([][]any{{1, "one"}, {2, "two"}})
		_, err := tx.CopyFrom(ctx, pgx.Identifier{"items"}, []string{"id", "name"}, rows)
		return err
	}))
	// A batch is one transaction, so its failure takes the deletion back.
	batch := &pgx.Batch{}
	batch.Queue("DELETE FROM items WHERE id = $1", 1)
	batch.Queue("INSERT INTO items VALUES ($1, $2)", 3, nil)
	var failure *pgconn.PgError
	if !errors.As(conn.SendBatch(ctx, batch).Close(), &failure) {
		panic("a NULL was stored")
	}
	fmt.Println(failure.Code, failure.Message)
	show(conn.Query(ctx, "SELECT * FROM items ORDER BY id"))
}

func main() {
	conn := must(pgx.Connect(ctx, os.Getenv("DATABASE_URL")))
	check(conn.Ping(ctx))
	types(conn)
	transactions(conn)
	check(conn.Close(ctx))
}
